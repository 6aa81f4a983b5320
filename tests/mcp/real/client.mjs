// Both official TypeScript clients, through the proxy, with the reference servers. Run it beside node_modules.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { Client as Client2, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport as Stdio2 } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const gatewright = process.argv[2];
const folder = realpathSync(mkdtempSync(join(tmpdir(), "gatewright-")));
const [files, policies, state] = ["files", "policies", "state"].map((name) => join(folder, name));
[files, policies].forEach((path) => mkdirSync(path));
writeFileSync(join(files, "a.txt"), "héllo");

const bin = (name) => join(import.meta.dirname, "node_modules/.bin", `mcp-server-${name}`);
const servers = { files: [bin("filesystem"), files], everything: [bin("everything")] };
for (const [name, server] of Object.entries(servers)) {
  execFileSync(gatewright, ["init", "--no-workspace", "--name", name, "-o", join(policies, `${name}.gate`), "--", ...server]);
}
const proxy = (server, ...more) => ["mcp", policies, "--state", state, "--verifier", "off", ...more, "--", ...servers[server]];
const info = { name: "test", version: "1" };
const call = (client, name, args = {}) => client.callTool({ name, arguments: args });

async function approve(link) {
  const headers = { authorization: `Bearer ${readFileSync(join(state, "approver.token"), "utf8").trim()}` };
  const api = link.replace("/approvals/", "/v1/approvals/");
  const { digest } = await (await fetch(api, { headers })).json();
  assert.ok((await fetch(api, { method: "POST", headers, body: JSON.stringify({ digest, decision: "approve" }) })).ok);
}

async function useEverything(client) {
  await client.listTools();
  assert.ok((await call(client, "get-tiny-image")).content.some((block) => block.type === "image"));
  assert.ok((await call(client, "get-structured-content", { location: "Chicago" })).structuredContent);
  assert.ok((await call(client, "get-resource-links", { count: 2 })).content.some((block) => block.uri));
  assert.ok((await client.readResource({ uri: (await client.listResources()).resources[0].uri })).contents.length);
  assert.ok((await call(client, "get-env")).isError);
  await client.close();
}

for (const [version, Client, Stdio] of [[1, Client1, Stdio1], [2, Client2, Stdio2]]) {
  const connect = async (server, client = new Client(info, { versionNegotiation: { mode: "auto" } })) => {
    await client.connect(new Stdio({ command: gatewright, args: proxy(server) }));
    return client;
  };
  await useEverything(await connect("everything"));

  // The client gives up before the person answers the form; the retry then runs.
  const write = { name: "write_file", arguments: { path: join(files, `${version}.txt`), content: "yes" } };
  const [asked, answered] = [Promise.withResolvers(), Promise.withResolvers()];
  const client = new Client(info, { capabilities: { elicitation: {} } });
  client.setRequestHandler(version === 1 ? ElicitRequestSchema : "elicitation/create", () => {
    asked.resolve();
    return answered.promise;
  });
  await connect("files", client);
  assert.equal((await call(client, "read_text_file", { path: join(files, "a.txt") })).content[0].text, "héllo");
  const options = version === 1 ? [undefined, { timeout: 2000 }] : [{ timeout: 2000 }];
  await Promise.all([assert.rejects(client.callTool(write, ...options), /timed out/), asked.promise]);
  assert.ok(!existsSync(write.arguments.path));
  answered.resolve({ action: "accept", content: { approve: true } });
  assert.ok(!(await client.callTool(write)).isError);
  assert.equal(readFileSync(write.arguments.path, "utf8"), "yes");
  await client.close();
  console.log(`TypeScript client ${version}, stdio: ok`);
}

const listening = spawn(gatewright, proxy("everything", "--listen", "127.0.0.1:0"), { stdio: ["ignore", "pipe", "inherit"] });
try {
  const url = new URL(String(await once(listening.stdout, "data")).trim().split(" ").pop());
  const client = new Client2(info, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StreamableHTTPClientTransport(url));
  const slow = { name: "trigger-long-running-operation", arguments: { duration: 0.3, steps: 3 } };
  await approve((await client.callTool(slow)).content[0].text.split(" ").pop());
  const steps = [];
  assert.ok(!(await client.callTool(slow, { onprogress: ({ progress }) => steps.push(progress) })).isError);
  assert.deepEqual(steps.slice(0, 2), [1, 2]);
  await useEverything(client);
  console.log("TypeScript client 2, HTTP: ok");
} finally {
  listening.kill();
  rmSync(folder, { recursive: true });
}
