// A real OpenID provider on loopback, with one client and a few accounts. It prints its issuer, then reads the
// client's redirect URI from standard input. Its sign-in form takes any password.
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { generateKeyPairSync } from "node:crypto";

const [modules, algorithm, secret] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${modules}/`).resolve("oidc-provider"));

const ACCOUNTS = {
  bo: { email: "bo@corp.example", email_verified: true, groups: ["approvers", "finance"], org: { id: "north" } },
  cy: { email: "cy@corp.example", email_verified: true, groups: ["staff"], org: { id: "north" } },
  eve: { email: "bo@corp.example", email_verified: false, groups: ["approvers"], org: { id: "north" } },
  heir: { email: "bo@corp.example", email_verified: true, groups: ["approvers"], org: { id: "north" } },
};
const KEYS = { RS256: ["rsa", { modulusLength: 2048 }], ES256: ["ec", { namedCurve: "P-256" }] };

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
console.log(issuer);
const [redirect] = await once(createInterface({ input: process.stdin }), "line");
const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "gatewright",
      redirect_uris: [redirect],
      id_token_signed_response_alg: algorithm,
      ...(secret ? { client_secret: secret } : { token_endpoint_auth_method: "none" }),
    },
  ],
  jwks: { keys: [generateKeyPairSync(...KEYS[algorithm]).privateKey.export({ format: "jwk" })] },
  claims: { email: ["email", "email_verified"], profile: ["groups", "org"] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...ACCOUNTS[sub] }) }),
});
server.on("request", provider.callback());
console.log("ready");
