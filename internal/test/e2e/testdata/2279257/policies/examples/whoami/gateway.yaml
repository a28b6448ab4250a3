# The gateway in front of the server in main.go. See docs/go-servers.md.
version: 1
listen: 127.0.0.1:8080
secret: ${GATEWAY_SECRET}

auth:
  tokens:
    - subject: dev-1
      tenant: acme
      roles: developer
      token: ${WHOAMI_TOKEN}

tenants:
  acme: {}

upstreams:
  whoami:
    url: http://127.0.0.1:3000/mcp
    assertion:
      audience: whoami

routes:
  - path: /mcp
    upstream: whoami
    allow:
      - tools: whoami
