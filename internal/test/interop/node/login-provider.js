// An OpenID provider for people, on a free loopback port. Like many company
// providers it has no registration and ignores `resource`. Its one client is
// "gateway", whose redirect URI is the first argument.
//
// By default the library keeps the profile out of ID tokens, and gives it only
// at UserInfo. This provider does so if the second argument is --default-claims.
//
// The pages are our own, since the library's load fonts from the internet.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const claimsByUser = {
  "acme-dev": { tenant: "acme", roles: ["developer"], name: "Acme <b>developer</b>" },
  "two-tenants": { tenant: ["acme", "globex"], roles: ["viewer"] },
  contractor: { tenant: "acme", groups: ["contractors"] },
};

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const address = `127.0.0.1:${server.address().port}`;

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(`http://${address}`, {
  clients: [
    {
      client_id: "gateway",
      client_secret: "gateway-secret",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: [process.argv[2]],
    },
  ],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  claims: { openid: ["sub"], profile: ["name", "tenant", "roles", "groups"] },
  ...(process.argv[3] === "--default-claims" ? {} : { conformIdTokenClaims: false }),
  findAccount: (_context, sub) => ({
    accountId: sub,
    claims: () => ({ sub, ...claimsByUser[sub] }),
  }),
  pkce: { required: () => true },
  rotateRefreshToken: true,
  renderError: (context, error) => {
    context.body = error;
  },
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: false },
    resourceIndicators: { enabled: false },
  },
});

// interact offers a link for each user, and one that cancels.
async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = new URL(request.url, provider.issuer).searchParams.get("user");
  if (accountId === null) {
    const link = (user) => `<p><a data-subject="${user}" href="?user=${user}">${user}</a>`;
    response.setHeader("Content-Type", "text/html");
    response.end([...Object.keys(claimsByUser), "cancel"].map(link).join(""));
    return;
  }
  let result = { error: "access_denied" };
  if (Object.hasOwn(claimsByUser, accountId)) {
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    result = { login: { accountId }, consent: { grantId: await grant.save() } };
  }
  await provider.interactionFinished(request, response, result);
}

const endpoints = provider.callback();
server.on("request", (request, response) =>
  (request.url.startsWith("/interaction/") ? interact : endpoints)(request, response),
);
console.error(`msg=listening address=${address}`);
