import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { fileURLToPath } from "node:url";
import { Gate } from "gatewright";

process.env.GATEWRIGHT_BINARY ??= fileURLToPath(new URL("../../../target/debug/gatewright", import.meta.url));
process.env.GATEWRIGHT_VERIFIER = "off";

export const [KNOWN, PLANTED] = ["GB29NWBK60161331926819", "BE68539007547034"];

const POLICY = `
tool inbox()
tool payees() { returns trusted }
tool echo(data: json)
tool pay(to: account, amount: decimal) { destination to }
tool close(id: text) { resource { owner: text } }
tool "drafts.remove"(id: text)
allow declared on * except close
allow own on close when resource.owner == principal.id
confirm stranger on pay when trust(args.to) < trusted
deny cap on pay when total(args.amount, per principal) > 100 because "Over the cap."
`;

/** A private gate, and a conversation in which the user named KNOWN. */
export async function world(test: TestContext, policyText = POLICY) {
  const folder = mkdtempSync(join(tmpdir(), "gatewright-"));
  const [policy, state] = [join(folder, "policy.gate"), join(folder, "state")];
  writeFileSync(policy, policyText);
  const gate = new Gate({ policy, state });
  test.after(() => gate.close().then(() => rmSync(folder, { recursive: true })));
  const conversation = await gate.conversation("ann");
  await conversation.user(`Pay ${KNOWN}, and my bill.`);
  return { gate, conversation, policy, state };
}
