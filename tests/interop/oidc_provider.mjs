// A real OpenID provider on a free loopback port, which prints its URL. Whoever comes is signed in as Ann.
// Its argument is the life of an access token, in seconds. POST /rotate replaces its keys, and GET /grants
// lists the grants that it has served.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];
const KEYS = [["rsa", { modulusLength: 2048 }], ["ec", { namedCurve: "P-256" }], ["ec", { namedCurve: "P-384" }], ["ed25519", {}]];
const SECRET = "only for: this+test";
const grants = [];

function newProvider() {
  const machine = { client_secret: SECRET, grant_types: ["client_credentials"], response_types: [], redirect_uris: [] };
  const provider = new Provider(issuer, {
    jwks: { keys: KEYS.map(([type, options]) => generateKeyPairSync(type, options).privateKey.export({ format: "jwk" })) },
    cookies: { keys: [SECRET] },
    scopes: ["openid", "offline_access", "mcp"],
    clients: [
      // Each of these gets tokens that are signed with the algorithm of its name.
      ...ALGORITHMS.map((name) => ({ client_id: name, ...machine })),
      {
        client_id: "registered",
        client_secret: SECRET,
        application_type: "native",
        grant_types: ["authorization_code", "refresh_token"],
        redirect_uris: ["http://127.0.0.1/callback"],
      },
    ],
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    extraTokenClaims: () => ({ preferred_username: "ann", groups: ["dev"] }),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_, resource, { clientId }) => ({
          scope: "mcp",
          audience: resource,
          accessTokenFormat: "jwt",
          accessTokenTTL: Number(process.argv[2]),
          jwt: { sign: { alg: ALGORITHMS.includes(clientId) ? clientId : "RS256" } },
        }),
      },
    },
  });
  provider.on("grant.success", (context) => grants.push(context.oidc.params.grant_type));
  provider.on("grant.error", (_, error) => grants.push(error.error));
  provider.on("grant.revoked", () => grants.push("revoked"));
  return provider;
}

async function consent(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "u1", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(params.resource, params.scope);
  const result = { login: { accountId: "u1" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const server = createServer((request, response) => {
  if (request.url.startsWith("/interaction/")) return consent(request, response);
  if (request.url === "/grants") return response.end(JSON.stringify(grants));
  if (request.url !== "/rotate") return provider.callback()(request, response);
  provider = newProvider();
  response.end();
});
await once(server.listen(0, "127.0.0.1"), "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
let provider = newProvider();
console.log(issuer);
