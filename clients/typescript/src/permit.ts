/** Offline permit verification, for the program that runs the call. */

import { createHash } from "node:crypto";
import canonicalize from "canonicalize";
import { createLocalJWKSet, jwtVerify, type JWTPayload } from "jose";
import { InvalidPermit } from "./errors.js";
import { argumentsAsJson } from "./json.js";
import type { Jwks, Principal } from "./types.js";

/** Importing a key costs more than checking a signature. */
const importedKeys = new WeakMap<Jwks, ReturnType<typeof createLocalJWKSet>>();

/** The digest that a permit for this call carries. */
export function digest(principal: Principal, tool: string, args: unknown): string {
  const call = { args: argumentsAsJson(args), principal: principal.id, tenant: principal.tenant ?? "default", tool };
  return createHash("sha256")
    .update(canonicalize(call) ?? "")
    .digest("hex");
}

/** Gives the claims of an unexpired permit for exactly this call, or throws `InvalidPermit`. */
export async function verifyPermit(
  token: string,
  jwks: Jwks,
  principal: Principal,
  tool: string,
  args: unknown,
): Promise<JWTPayload> {
  let claims: JWTPayload;
  try {
    const keys = importedKeys.get(jwks) ?? createLocalJWKSet(jwks);
    importedKeys.set(jwks, keys);
    claims = (await jwtVerify(token, keys, { algorithms: ["EdDSA"], audience: tool, requiredClaims: ["exp"] })).payload;
  } catch (cause) {
    throw new InvalidPermit(`not a permit for this tool: ${String(cause)}`, undefined, { cause });
  }
  if (claims.verdict !== "allow" || claims.digest !== digest(principal, tool, args)) {
    throw new InvalidPermit("not a permit for this call");
  }
  return claims;
}
