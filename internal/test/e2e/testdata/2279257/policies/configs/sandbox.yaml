# filesystem.yaml under strict isolation: each tenant's process runs in bubblewrap, with no
# network, and sees no other tenant's folder. docs/sandbox.md explains it.
#
# It reads these variables:
#   LISTEN       where to listen, such as 127.0.0.1:8080
#   PUBLIC_URL   where clients reach the gateway, such as https://mcp.corp.example
#   OIDC_ISSUER  your provider's issuer URL
#   STATE_DIR    the gateway's own folder, such as /var/lib/mcp-gateway
#   FILES_ROOT   holds a folder for each tenant, such as /srv/files
#   SERVER       the program, such as /opt/files/node_modules/.bin/mcp-server-filesystem
#   SERVER_DIR   holds the program and its libraries, such as /opt/files
#   RUNTIME_DIR  holds bin/node or another interpreter; /usr for the distribution's own
#
# Every tenant can read /usr, SERVER_DIR and RUNTIME_DIR. Keep STATE_DIR, FILES_ROOT, this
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

# Only these tenants get in. No folder may lie inside another.
tenants:
  acme:
    vars: {folder: "${FILES_ROOT}/acme"}
  globex:
    vars: {folder: "${FILES_ROOT}/globex"}

upstreams:
  files:
    command: [
      bwrap,
      # Namespaces of its own for users, processes and the network, and no privileges in them.
      --unshare-all, --unshare-user, --disable-userns, --cap-drop, ALL,
      --die-with-parent, --new-session,
      --ro-bind, /usr, /usr,
      --ro-bind-try, /bin, /bin, --ro-bind-try, /lib, /lib, --ro-bind-try, /lib64, /lib64,
      --proc, /proc, --dev, /dev,
      # Scratch space, which is in memory and ends with the process: 256 MiB.
      --size, "268435456", --tmpfs, /tmp,
      --setenv, HOME, /tmp, --setenv, PATH, "${RUNTIME_DIR}/bin:/usr/bin:/bin",
      --ro-bind, "${RUNTIME_DIR}", "${RUNTIME_DIR}",
      --ro-bind, "${SERVER_DIR}", "${SERVER_DIR}",
      --bind, "{vars.folder}", "{vars.folder}",
      --remount-ro, /,
      --, "${SERVER}", "{vars.folder}"]
    dir: "{vars.folder}" # made if it is missing

routes:
  - path: /files/mcp
    upstream: files
    allow:
      # Not list_allowed_directories: a server that tenants share would name all its folders.
      - name: read-files
        tools: [read_text_file, read_media_file, read_multiple_files, get_file_info,
          list_directory, list_directory_with_sizes, directory_tree, search_files]
      - name: write-files
        who: {roles: [developer, admin]}
        tools: [write_file, edit_file, create_directory, move_file]
    # A relative path is taken from the tenant's folder.
    confine:
      - name: own-path
        tools: "*"
        except_tools: [read_multiple_files, move_file]
        arguments:
          path: &own {within: "{vars.folder}"}
      - name: own-paths
        tools: read_multiple_files
        arguments:
          paths[]: *own
      - name: own-moves
        tools: move_file
        arguments:
          source: *own
          destination: *own

tests:
  - name: a reader cannot write
    as: {tenant: acme}
    route: /files/mcp
    tool: write_file
    arguments: {path: notes.txt, content: hello}
    expect: deny
  - name: another tenant's folder is out of reach
    as: {tenant: acme}
    route: /files/mcp
    tool: read_text_file
    arguments: {path: ../globex/notes.txt}
    expect: deny
