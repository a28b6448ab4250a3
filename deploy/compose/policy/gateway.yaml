# compose.yaml sets the variables. The gateways reload this file when it changes.
version: 1
listen: 0.0.0.0:8080
public_url: "${PUBLIC_URL}"
trusted_proxies: 10.0.1.10 # nginx
admin:
  listen: "${FRONT_ADDRESS}:9090" # not on the servers' network
secret: "${GATEWAY_SECRET}"
store: "${STORE_URL}"
state_dir: /var/lib/mcp-gateway
limits: # for the container's 1g; see "Sizing a gateway" in docs/limits.md
  connections: 6000
  tenant_streams: 1000

auth:
  issuers:
    - url: "${OIDC_ISSUER}"
      audience: mcp-gateway

tenants:
  acme: {rate_limit: 6000/m}

upstreams:
  server:
    url: http://server:3000/mcp

# `mcp-gateway init --upstream URL` writes these rules from your server's tools.
routes:
  - path: /mcp
    upstream: server
    allow:
      - tools: search
    confine:
      - tools: "*"
        arguments:
          tenant_id: {pin: "{tenant}"}
