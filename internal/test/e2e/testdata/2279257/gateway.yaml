# Commit 2279257 wrote the files beside this one while serving it. See README.md.
version: 1
public_url: https://mcp.corp.example
state_dir: state
auth:
  issuers: {url: "https://sso.invalid"}
  login:
    issuer: https://sso.invalid
    client_id: gateway-login
    client_secret: secret of the gateway's client
    scopes: [openid, offline_access, read]
    broker: true
tenants:
  acme: {}
upstreams:
  main: {url: "${UPSTREAM}"}
  asserted: {url: "${UPSTREAM}", assertion: {audience: asserted}}
routes:
  - {path: /mcp, upstream: main, allow: {tools: echo}}
  - {path: /other, upstream: asserted, allow: {tools: echo}}
