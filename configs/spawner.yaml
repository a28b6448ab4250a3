# The nogoo9/no-crd spawner: a namespace for each tenant, and workspaces owned by each user.
# docs/servers/spawner.md explains it.
#
# It reads these variables:
#   LISTEN           where to listen, such as 127.0.0.1:8080
#   PUBLIC_URL       where clients reach the gateway, such as https://mcp.corp.example
#   GATEWAY_SECRET   32 bytes or more: openssl rand -hex 32
#   OIDC_ISSUER      your provider's issuer URL
#   SPAWNER_URL      such as http://spawner.internal:3000/mcp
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
    vars: {namespace: team-acme}
  globex:
    vars: {namespace: team-globex}

upstreams:
  spawner:
    url: "${SPAWNER_URL}"
    output_schemas: false # its results do not fit its own schemas, and SDK clients then throw
    tools:
      spawn_workspace:
        # list_templates gives bare names, which templateRef does not take.
        description: >-
          Start a workspace from a template. id has up to 63 lower-case letters, digits and hyphens.
          templateRef is NAMESPACE/NAME: list_templates gives the names, and get_template the namespace.
          context holds a value for each key in the template's requiredContext.
    # The spawner verifies this token against the gateway's keys, and shows each
    # user their own workspaces. With its authentication off it ignores the token.
    assertion:
      header: Authorization
      audience: spawner
      claims:
        sub: "{caller_id}" # goes raw into pod names, so it must be a DNS label
        scope: nogoo9:read nogoo9:write # never empty: that passes every check
        realm_access: {roles: [viewer, user]}
      # A later entry's list replaces an earlier one's, so admin comes last.
      extra:
        # One entry for each role that a template names in nogoo9/allowed-roles.
        - who: {roles: ml-team}
          claims:
            realm_access: {roles: [viewer, user, ml-team]}
        - who: {roles: admin}
          claims:
            scope: nogoo9:read nogoo9:write nogoo9:admin
            realm_access: {roles: [viewer, user, admin]}

routes:
  - path: /spawner/mcp
    description: Workspaces in your team's namespace.
    upstream: spawner
    tenants: [acme, globex]
    # Left out, for admins too: the pod tools and template writes, which can make
    # a privileged pod, and the tools that take no namespace.
    allow:
      - name: see-workspaces
        tools: [list_workspaces, get_workspace, get_workspace_events, list_templates, get_template]
        resources:
          - "pod-template://{vars.namespace}/*"
          - ui://nogoo9/app # the MCP App that each tool links to
      - name: run-workspaces
        who: {roles: [developer, admin]}
        tools: [spawn_workspace, stop_workspace, upgrade_workspace]
      - name: upgrade-everyone
        who: {roles: admin}
        tools: upgrade_all_workspaces
    confine:
      - name: own-namespace
        tools: "*"
        arguments:
          namespace: {pin: "{vars.namespace}"}
          jwtPayload: {forbid: true} # would override the verified token
        # An argument that a later version adds stays shut until it is named here.
        other_arguments: forbid
      - name: plain-workspace-id
        tools: [get_workspace, get_workspace_events, stop_workspace, upgrade_workspace]
        arguments:
          id: {match: "[A-Za-z0-9._-]{1,63}"} # goes raw into a label selector
      - name: plain-template-name
        tools: get_template
        arguments:
          name: {match: "[a-z0-9][a-z0-9.-]*"}
        # It reads any ConfigMap, and kubectl apply copies the data into an annotation.
        redact: [annotations]
      # Unnamed, and so forbidden: spec, annotations and other keys of context, which shape the pod.
      - name: spawn-from-own-template
        tools: spawn_workspace
        arguments:
          id: {match: "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"} # becomes a label, and ends the pod's name
          name: {optional: true}
          # Carries a namespace of its own; a bare name means the server's default.
          templateRef: {match: "(pod-template://)?{vars.namespace}/[a-z0-9][a-z0-9.-]*", optional: false}
          # Each key of context becomes a variable in the pod. Name those that your templates need.
          context.GIT_REPO_URL: {match: "https://[A-Za-z0-9][A-Za-z0-9._:/-]*", optional: true}
          userSub: {forbid: true} # would spawn in another user's name

tests:
  - name: a workspace starts in the tenant's namespace
    as: {tenant: acme, roles: developer}
    route: /spawner/mcp
    tool: spawn_workspace
    arguments: {id: w, templateRef: team-acme/node}
    expect: allow
    sends: {namespace: team-acme}
  - name: another tenant's template is out of reach
    as: {tenant: acme, roles: developer}
    route: /spawner/mcp
    tool: spawn_workspace
    arguments: {id: w, templateRef: team-globex/node}
    expect: deny
  - name: a template gets the context that it needs
    as: {tenant: acme, roles: developer}
    route: /spawner/mcp
    tool: spawn_workspace
    arguments:
      id: feature-login-page-fix
      templateRef: pod-template://team-acme/checkout
      context: {GIT_REPO_URL: "https://git.corp.example/acme/api.git"}
    expect: allow
  - name: no other variable can be set
    as: {tenant: acme, roles: developer}
    route: /spawner/mcp
    tool: spawn_workspace
    arguments: {id: w, templateRef: team-acme/node, context: {LD_PRELOAD: x}}
    expect: deny
    reason: argument_forbidden
  - name: nobody brings claims of their own
    as: {tenant: acme, roles: admin}
    route: /spawner/mcp
    tool: list_workspaces
    arguments: {jwtPayload: {sub: dev-2}}
    expect: deny
