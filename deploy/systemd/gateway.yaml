# For each host behind deploy/nginx. /etc/mcp-gateway/env sets the variables.
version: 1
listen: "${HOST_ADDRESS}:8080"
public_url: https://mcp.corp.example
trusted_proxies: 10.0.1.10 # nginx
admin:
  listen: "${HOST_ADDRESS}:9090"
secret: "${GATEWAY_SECRET}" # the same on each host
store: "${STORE_URL}" # a single host can do without
state_dir: /var/lib/mcp-gateway
audit:
  path: /var/log/mcp-gateway/audit.jsonl
limits: # for the unit's 1G; see "Sizing a gateway" in docs/limits.md
  connections: 6000
  tenant_streams: 1000

auth:
  issuers:
    - url: https://sso.corp.example
      audience: mcp-gateway

tenants:
  acme: {rate_limit: 6000/m}

upstreams:
  server:
    url: [http://10.0.2.21:3000/mcp, http://10.0.2.22:3000/mcp]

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
