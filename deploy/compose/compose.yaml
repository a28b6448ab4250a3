# nginx, two gateways, Valkey and your server; see docs/deployment.md.
name: mcp-gateway

x-gateway: &gateway
  build: ../..
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 40s # above admin.drain_delay plus limits.shutdown_timeout
  mem_limit: 1g
  ulimits: {nofile: 131072}
  depends_on: [store]

x-environment: &environment
  PUBLIC_URL: ${PUBLIC_URL:?such as https://mcp.corp.example}
  OIDC_ISSUER: ${OIDC_ISSUER:?the issuer URL of your provider}
  GATEWAY_SECRET: ${GATEWAY_SECRET:?make one with openssl rand -hex 32}
  STORE_URL: redis://:${STORE_PASSWORD:?make one with openssl rand -hex 32}@store:6379

services:
  ingress:
    image: nginx:stable
    restart: unless-stopped
    ports: ["443:443"]
    volumes:
      - ../nginx/mcp-gateway.conf:/etc/nginx/conf.d/default.conf:ro
      - ./tls:/etc/nginx/tls:ro
    networks:
      front: {ipv4_address: 10.0.1.10}
    depends_on:
      gateway-1: {condition: service_healthy}
      gateway-2: {condition: service_healthy}

  # The policy's folder is mounted, not its file, which an editor would replace unseen.
  gateway-1:
    <<: *gateway
    environment: {<<: *environment, FRONT_ADDRESS: 10.0.1.11}
    volumes: ["./policy:/etc/mcp-gateway:ro", "state-1:/var/lib/mcp-gateway"]
    networks:
      front: {ipv4_address: 10.0.1.11}
      servers:
      store:

  gateway-2:
    <<: *gateway
    environment: {<<: *environment, FRONT_ADDRESS: 10.0.1.12}
    volumes: ["./policy:/etc/mcp-gateway:ro", "state-2:/var/lib/mcp-gateway"]
    networks:
      front: {ipv4_address: 10.0.1.12}
      servers:
      store:

  store:
    image: valkey/valkey:8
    restart: unless-stopped
    command: [valkey-server, --appendonly, "yes", --requirepass, "${STORE_PASSWORD}"]
    volumes: ["store:/data"]
    networks: [store]

  # Never give it ports, or the network front.
  server:
    image: ${SERVER_IMAGE:?an MCP server that answers at /mcp on port 3000}
    restart: unless-stopped
    networks: [servers]

networks:
  front:
    ipam:
      config: [{subnet: 10.0.1.0/24, ip_range: 10.0.1.128/25}]
  servers: {internal: true}
  store: {internal: true}

volumes:
  state-1:
  state-2:
  store:
