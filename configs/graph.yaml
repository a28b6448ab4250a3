# The codesteward graph server: each tenant reaches its own repositories and clones.
# docs/servers/graph.md explains it.
#
# It reads these variables:
#   LISTEN           where to listen, such as 127.0.0.1:8080
#   PUBLIC_URL       where clients reach the gateway, such as https://mcp.corp.example
#   GATEWAY_SECRET   32 bytes or more: openssl rand -hex 32
#   OIDC_ISSUER      your provider's issuer URL
#   GRAPH_URL        such as http://graph.internal:3000/mcp
version: 1
listen: "${LISTEN}"
public_url: "${PUBLIC_URL}"
secret: "${GATEWAY_SECRET}"

auth:
  issuers:
    - url: "${OIDC_ISSUER}"
      audience: mcp-gateway
      # Where your provider's tokens hold these. Keycloak has realm_access.roles.
      claims: {tenant: tenant, roles: roles}

# Only these tenants get in.
tenants:
  acme:
    vars: {repos: [acme/api, acme/web]}
  globex:
    vars: {repos: [globex/core]}

upstreams:
  graph:
    url: "${GRAPH_URL}"
    host: 127.0.0.1:3000 # it answers 421 unless Host is loopback with a port
    sessions: held # it insists on sessions; this way clients need none
    timeout: 15m # a rebuild can be silent for ten minutes
    # The server's own text says to leave out all arguments and to use cypher.
    instructions: >-
      This server indexes source code. Send repo_id in every call. Call graph_status first. If
      last_build is null, call graph_rebuild, and then search with codebase_graph_query.
    tools:
      graph_rebuild:
        description: >-
          Index a clone. repo_path is the clone's folder, relative to your workspace. To index
          only some files again, list them in changed_files, relative to the clone.
      codebase_graph_query:
        description: >-
          Search the graph. query_type is lexical for symbols, referential for calls and imports,
          dependency for packages, or semantic for taint flows. query is part of a name or a path.

routes:
  - path: /graph/mcp
    description: Search in your team's code.
    upstream: graph
    tenants: [acme, globex]
    allow:
      - name: read-graph
        tools: [graph_status, codebase_graph_query]
      - name: rebuild-graph
        who: {roles: [developer, admin]}
        tools: graph_rebuild
      # It finds nodes in any tenant, and no argument rule can stop that. So it has
      # a role of its own, for those trusted with all tenants: not a tenant's admin.
      - name: augment-graph
        who: {roles: graph-curator}
        tools: graph_augment
    confine:
      - name: own-repositories
        tools: "*"
        arguments:
          tenant_id: {pin: "{tenant}"} # absent or empty, it would mean "local"
          repo_id: {one_of: "{vars.repos}", optional: false} # becomes part of a path
        # An argument that a later version adds stays shut until it is named here.
        other_arguments: forbid
      - name: scoped-queries
        tools: codebase_graph_query
        arguments:
          # Not cypher or gremlin: they see every tenant, and can write.
          query_type: {one_of: [lexical, referential, semantic, dependency]}
          query: {optional: true}
          limit: {min: 1, max: 1000, optional: true}
      # This checks the text of a path. The server still follows links in a clone.
      - name: own-clones
        tools: graph_rebuild
        arguments:
          repo_path: {within: "/workspace/{tenant}", optional: false}
          changed_files[]: {within: ".", optional: true}
      - name: signed-additions
        tools: graph_augment
        arguments:
          agent_id: {pin: "{caller_id}"}
          additions[].file: {within: ".", optional: true}
          additions[].line: {optional: true}
          additions[].source_id: {optional: true}
          additions[].edge_type: {optional: true}
          additions[].target_id: {optional: true}
          additions[].target_name: {optional: true}
          additions[].confidence: {optional: true}
          additions[].rationale: {optional: true}

tests:
  - name: a query stays in the tenant
    as: {tenant: acme}
    route: /graph/mcp
    tool: codebase_graph_query
    arguments: {repo_id: acme/api, query_type: lexical}
    expect: allow
    sends: {tenant_id: acme}
  - name: raw queries are refused
    as: {tenant: acme, roles: admin}
    route: /graph/mcp
    tool: codebase_graph_query
    arguments: {repo_id: acme/api, query_type: cypher}
    expect: deny
  - name: another tenant's clone is out of reach
    as: {tenant: acme, roles: developer}
    route: /graph/mcp
    tool: graph_rebuild
    arguments: {repo_id: acme/api, repo_path: ../globex}
    expect: deny
