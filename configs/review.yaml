# The codesteward graph server, isolated for each review: a sandboxed process that sees one
# review's clones, and whose graph is removed when it stops. docs/servers/review.md explains it.
#
# A token names its review in two claims, which the caller must not be able to choose:
#   review  the review's folder, such as pr-1041
#   repos   the repositories in it, such as [acme/api]
#
# It reads these variables:
#   LISTEN        where to listen, such as 127.0.0.1:8080
#   PUBLIC_URL    where clients reach the gateway, such as https://mcp.corp.example
#   OIDC_ISSUER   your provider's issuer URL
#   STATE_DIR     the gateway's own folder, such as /var/lib/mcp-gateway
#   REVIEWS_ROOT  holds the clones, under TENANT/REVIEW, such as /srv/reviews
#   SERVER_DIR    the virtual environment that holds codesteward-mcp, such as /opt/graph
#   RUNTIME_DIR   holds that environment's Python; /usr for the distribution's own
#
# Every review can read /usr, SERVER_DIR and RUNTIME_DIR. Keep STATE_DIR, REVIEWS_ROOT, this
# file and all secrets out of them.
version: 1
listen: "${LISTEN}"
public_url: "${PUBLIC_URL}"
state_dir: "${STATE_DIR}"

auth:
  issuers:
    - url: "${OIDC_ISSUER}"
      audience: mcp-gateway
      # Where your provider's tokens hold these. Keycloak has realm_access.roles.
      claims: {tenant: tenant, roles: roles}

# Only these tenants get in.
tenants:
  acme: {}
  globex: {}

upstreams:
  review:
    command: [
      bwrap,
      # Namespaces of its own for users, processes and the network, and no privileges in them.
      --unshare-all, --unshare-user, --disable-userns, --cap-drop, ALL,
      --die-with-parent, --new-session,
      --ro-bind, /usr, /usr,
      --ro-bind-try, /bin, /bin, --ro-bind-try, /lib, /lib, --ro-bind-try, /lib64, /lib64,
      --proc, /proc, --dev, /dev,
      --size, "268435456", --tmpfs, /tmp,
      --ro-bind, "${RUNTIME_DIR}", "${RUNTIME_DIR}",
      --ro-bind, "${SERVER_DIR}", "${SERVER_DIR}",
      # With no dir, a command starts in its HOME, so "." is that folder. It holds the graph.
      --bind, ., /home/server, --chdir, /home/server, --setenv, HOME, /home/server,
      --ro-bind, "${REVIEWS_ROOT}/{tenant}/{claims.review}", "/workspace/{tenant}/{claims.review}",
      --remount-ro, /,
      --, "${SERVER_DIR}/bin/codesteward-mcp", --transport, stdio]
    per: caller
    ephemeral: true # one caller's reviews run side by side, each in a new HOME
    idle: 30m # then the process stops, and its HOME is removed
    timeout: 15m # a rebuild can be silent for ten minutes
    # The server's own text says to leave out all arguments and to use cypher.
    instructions: >-
      This server indexes the code of one review. Send repo_id in every call. Call graph_status
      first. If last_build is null, call graph_rebuild, and then search with codebase_graph_query.
      The graph is discarded when it is left unused, so rebuild it if queries find nothing.
    tools:
      graph_rebuild:
        description: >-
          Index a clone. repo_path is the clone's folder, relative to the review's folder. To index
          only some files again, list them in changed_files, relative to the clone.
      codebase_graph_query:
        description: >-
          Search the graph. query_type is lexical for symbols, referential for calls and imports,
          dependency for packages, or semantic for taint flows. query is part of a name or a path.

routes:
  - path: /review/mcp
    upstream: review
    # Every caller may rebuild, since each starts with an empty graph.
    allow:
      - name: review-graph
        tools: [graph_status, graph_rebuild, codebase_graph_query]
    confine:
      - name: this-reviews-repositories
        tools: "*"
        arguments:
          tenant_id: {pin: "{tenant}"}
          repo_id: {one_of: "{claims.repos}", optional: false}
        other_arguments: forbid
      - name: scoped-queries
        tools: codebase_graph_query
        arguments:
          query_type: {one_of: [lexical, referential, semantic, dependency]}
          query: {optional: true}
          limit: {min: 1, max: 1000, optional: true}
      - name: this-reviews-clones
        tools: graph_rebuild
        arguments:
          repo_path: {within: "/workspace/{tenant}/{claims.review}", optional: false}
          changed_files[]: {within: ".", optional: true}

tests:
  - name: a rebuild stays in the review's folder
    as: &reviewer {tenant: acme, claims: {review: pr-1041, repos: [acme/api]}}
    tool: graph_rebuild
    arguments: {repo_id: acme/api, repo_path: api}
    expect: allow
    sends: {tenant_id: acme, repo_path: /workspace/acme/pr-1041/api}
  - name: another review's clone is out of reach
    as: *reviewer
    tool: graph_rebuild
    arguments: {repo_id: acme/api, repo_path: ../pr-1042/api}
    expect: deny
    reason: argument_invalid
  - name: so is a repository that the review does not name
    as: *reviewer
    tool: graph_status
    arguments: {repo_id: acme/web}
    expect: deny
    reason: argument_invalid
  - name: a token with no review rebuilds nothing
    as: {tenant: acme, claims: {repos: [acme/api]}}
    tool: graph_rebuild
    arguments: {repo_id: acme/api, repo_path: api}
    expect: deny
    reason: value_missing
