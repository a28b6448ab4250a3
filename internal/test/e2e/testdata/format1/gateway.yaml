# store.db.gz and credentials.json were written under this file, in format 1.
# Every later release must read them: never write them anew.
version: 1
public_url: https://mcp.corp.example
state_dir: state
secret: the-secret-of-the-format-1-fixture
auth:
  issuers: {url: "https://sso.invalid"}
  login: {issuer: "https://sso.invalid", client_id: gateway-login, broker: true}
tenants:
  acme: {}
upstreams:
  main: {url: "${UPSTREAM}"}
routes:
  - {path: /mcp, upstream: main, allow: {tools: echo}}
  - {path: /other, upstream: main, allow: {tools: echo}}
