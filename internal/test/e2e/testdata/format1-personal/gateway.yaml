# store.db.gz holds what format 1 gained with personal tokens: a personal token and
# its index, a grant with a default tenant, and the providers' access tokens. The
# gateway's own store code wrote it at 2026-09-01 12:00 UTC, from made-up sign-ins.
# Every later release must read it and credentials.json: never write them anew.
version: 1
public_url: https://mcp.corp.example
state_dir: state
secret: the-secret-of-the-format-1-fixture
auth:
  issuers: {url: "https://sso.invalid"}
  login: {issuer: "https://sso.invalid", client_id: gateway-login, broker: true, personal_tokens: {}}
tenants:
  acme: {}
  globex: {}
upstreams:
  main: {url: "${UPSTREAM}"}
routes:
  - {path: /mcp, upstream: main, allow: {tools: echo}}
  - {path: /other, upstream: main, allow: {tools: echo}}
