// An OpenID provider on a free loopback port. It gives each client below a JWT
// access token for whatever resource it asks, or an opaque one if the resource
// has "/opaque/" in it. A client's secret is "ID-secret".
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const claimsByClient = {
  "acme-developer": { tenant: "acme", roles: ["developer"] },
  "globex-viewer": { tenant: "globex", roles: ["viewer"] },
  gateway: {},
};

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const address = `127.0.0.1:${server.address().port}`;

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(`http://${address}`, {
  clients: Object.keys(claimsByClient).map((id) => ({
    client_id: id,
    client_secret: `${id}-secret`,
    token_endpoint_auth_method: id === "gateway" ? "client_secret_basic" : "client_secret_post",
    grant_types: ["client_credentials"],
    response_types: [],
    redirect_uris: [],
  })),
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  ttl: { ClientCredentials: 3600 },
  extraTokenClaims: (_context, token) => claimsByClient[token.clientId],
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    introspection: { enabled: true, allowedPolicy: (_context, by) => by.clientId === "gateway" },
    resourceIndicators: {
      getResourceServerInfo: (_context, resource) => ({
        audience: resource,
        scope: "mcp",
        accessTokenFormat: resource.includes("/opaque/") ? "opaque" : "jwt",
      }),
    },
  },
});

server.on("request", provider.callback());
console.error(`msg=listening address=${address}`);
