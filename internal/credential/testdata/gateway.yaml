version: 1
secret: the-secret-of-the-stored-credentials
auth:
  issuers: {url: "https://sso.example"}
  login: {issuer: "https://sso.example", client_id: gateway}
tenants: {acme: {}}
upstreams:
  wiki: {command: [wiki, --read-only], per: caller, env: {KEY: "{credential}", TEAM: "{tenant}"}, credential: {key: {}}}
  shared: {url: "https://wiki.example/mcp", host: wiki.internal, credential: {key: {}, managed_by: {roles: admin}}}
  tracker: {url: "https://tracker.example/{tenant}/mcp", credential: {oauth: {}}}
routes:
  - {path: /wiki, upstream: wiki, allow: {tools: read}}
  - {path: /shared, upstream: shared, allow: {tools: read}}
  - {path: /tracker, upstream: tracker, allow: {tools: read}}
