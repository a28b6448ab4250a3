# The policy. The pods reload it once the kubelet has brought them the new ConfigMap.
version: 1
listen: 0.0.0.0:8080
public_url: https://mcp.corp.example
# The addresses of your ingress controller's pods. The whole pod range will do, unless
# clients share it: network-policy.yaml lets no other pod reach this port.
trusted_proxies: 10.244.0.0/16
admin:
  listen: 0.0.0.0:9090
  drain_delay: 10s
secret: "${GATEWAY_SECRET}"
store: "redis://:${STORE_PASSWORD}@store:6379"
state_dir: /var/lib/mcp-gateway
limits: # for the pod's 1Gi; see "Sizing a gateway" in docs/limits.md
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
