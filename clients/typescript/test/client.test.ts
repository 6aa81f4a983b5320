import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import {
  ApprovalRequired,
  Denied,
  digest,
  Gate,
  GateError,
  InvalidPermit,
  verifyPermit,
  type Approval,
} from "gatewright";
import { KNOWN, PLANTED, world } from "./world.js";

test("the digest is the server's", async (t) => {
  const { conversation } = await world(t);
  const values = [
    2 ** 53 + 2,
    1e20,
    1e21,
    1e-7,
    -0,
    0.1,
    true,
    "é\n\u2028\x7f😀",
    { "😀": 1, "\ufb33": [null], 10: {}, 9: 1 },
  ];
  for (const data of [...values, new Date(0)]) {
    assert.equal((await conversation.authorize("echo", { data })).digest, digest({ id: "ann" }, "echo", { data }));
  }
  for (const data of [NaN, 1n, new Map([["to", PLANTED]]), () => {}, Buffer.from("a")]) {
    await assert.rejects(conversation.authorize("echo", { data }), /cannot judge/);
  }
});

test("a permit is for one call, once", async (t) => {
  const { gate, conversation } = await world(t);
  const [ann, args, jwks] = [{ id: "ann" }, { to: KNOWN, amount: 1 }, await gate.jwks()];
  const { token } = await conversation.permit("pay", args);
  assert.equal((await verifyPermit(token, jwks, ann, "pay", args)).verdict, "allow");
  const large = { ...args, amount: 500 };
  await assert.rejects(verifyPermit(token, jwks, ann, "pay", large), InvalidPermit);
  await assert.rejects(verifyPermit(token, jwks, ann, "echo", args), InvalidPermit);
  await assert.rejects(verifyPermit(token, jwks, { id: "bob" }, "pay", args), InvalidPermit);
  await assert.rejects(verifyPermit(token.slice(0, -4), jwks, ann, "pay", args), InvalidPermit);
  const denial = await conversation.authorize("pay", large);
  await assert.rejects(verifyPermit(denial.token, jwks, ann, "pay", large), InvalidPermit);
  await assert.rejects(gate.redeem(token, ann, "pay", args), { status: 409 });
});

test("a guarded function runs only with a permit", async (t) => {
  const { gate, conversation } = await world(t);
  const paid: number[] = [];
  const pay = (options = {}) =>
    conversation.guard("pay", (args: { to: string; amount: number }) => paid.push(args.amount), options);
  await pay()({ to: KNOWN, amount: 1 });
  await assert.rejects(pay()({ to: KNOWN, amount: 500 }), Denied);
  await assert.rejects(pay()({ to: PLANTED, amount: 2 }), ApprovalRequired);
  const later = (approval: Approval) => void setTimeout(() => gate.settle(approval, { approve: true }), 100);
  await pay({ onConfirm: later, waitMs: 30_000 })({ to: PLANTED, amount: 2 });
  await gate.close();
  await assert.rejects(pay()({ to: KNOWN, amount: 3 }), GateError);
  assert.deepEqual(paid, [1, 2]);
});

test("whatever a tool returns is reported, or else withheld", async (t) => {
  const { gate } = await world(t);
  const said = `Pay ${PLANTED}.`;
  for (const content of [said + "😀".slice(0, 1), Buffer.from(said), new Map([[1n, said]]), new Error(said)]) {
    const conversation = await gate.conversation("ann");
    await conversation.user("Pay my bill.");
    assert.equal(await conversation.guard("inbox", () => content)({}), content);
    assert.equal((await conversation.authorize("pay", { to: PLANTED, amount: 1 })).evidence[0]?.source, "inbox");
    await assert.rejects(conversation.guard("inbox", () => [said].values())({}), /return an array/);
  }
});

test("it warns once if the user's words are missing", async (t) => {
  const conversation = await (await world(t)).gate.conversation("bob");
  const warned = once(process, "warning");
  await conversation.authorize("inbox", {});
  assert.match(String((await warned)[0]), /conversation\.user/);
  process.on("warning", assert.ifError);
  await conversation.authorize("inbox", {});
});

test("a private gate names a fault in its policy", async (t) => {
  await assert.rejects(world(t, "allow all on missing_tool"), /missing_tool/);
});

test("a program ends by itself, and the next one finds its totals", async (t) => {
  const { policy, state } = await world(t);
  const program = `
    import { Gate } from "gatewright";
    const conversation = await new Gate(${JSON.stringify({ policy, state })}).conversation("cy");
    await conversation.user("Pay ${KNOWN}.");
    console.log((await conversation.authorize("pay", { to: "${KNOWN}", amount: 60 })).verdict);`;
  const run = () =>
    execFileSync(process.execPath, ["--input-type=module", "-e", program], { timeout: 60_000 }).toString();
  assert.deepEqual([run(), run()], ["allow\n", "deny\n"]);
  assert.throws(() => new Gate({ policy, token: "t" }), TypeError);
});
