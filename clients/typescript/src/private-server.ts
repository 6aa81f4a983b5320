/** A gate that runs as a child of this program. */

import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import type { Socket } from "node:net";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { findBinary } from "./binary.js";
import { GateError } from "./errors.js";

/** `gatewright serve` on a free loopback port. It stops when its input closes, so it cannot outlive this program. */
export class PrivateServer {
  readonly state: string;
  /** Its address, once it listens. */
  readonly url: Promise<string>;
  readonly #child: ChildProcessWithoutNullStreams;

  constructor(policy: string, state: string | undefined, options: readonly string[]) {
    this.state = resolve(state ?? defaultState(resolve(policy)));
    const args = ["serve", resolve(policy), "--state", this.state, "--until-input-ends", ...options];
    const address = { GATEWRIGHT_LISTEN: "127.0.0.1:0", GATEWRIGHT_PUBLIC_URL: undefined };
    const env = { GATEWRIGHT_LOG_LEVEL: "warn", ...process.env, ...address };
    // Detached, it survives a Ctrl-C that this program handles.
    const child = (this.#child = spawn(findBinary(), args, { env, detached: true, windowsHide: true }));
    this.url = new Promise((listening, failed) => {
      let printed = "";
      let errors = "";
      const keep = (text: string) => (errors += text);
      child.stderr.setEncoding("utf8").on("data", keep);
      child.on("error", (cause) =>
        failed(new GateError(`cannot start the gate: ${cause.message}`, undefined, { cause })),
      );
      child.on("close", () => failed(new GateError(`the gate did not start:\n${errors.trimEnd()}`)));
      child.stdout.setEncoding("utf8").on("data", (text: string) => {
        const url = /listening on (http:\/\/[^;]+);/.exec((printed += text))?.[1];
        if (!url) return;
        child.stdout.removeAllListeners("data");
        process.stderr.write(errors);
        child.stderr.off("data", keep).on("data", (warning: string) => process.stderr.write(warning));
        // From here on it does not keep this program running.
        for (const handle of [child, child.stdin, child.stdout, child.stderr]) (handle as Socket).unref();
        listening(url);
      });
    });
  }

  async token(role: "host" | "approver"): Promise<string> {
    await this.url;
    return readFile(join(this.state, `${role}.token`), "utf8");
  }

  /** Shows a request in the terminal and asks. Gives false if the person said no. */
  async askInTerminal(id: string): Promise<boolean> {
    const env = { ...process.env, GATEWRIGHT_SERVER: undefined };
    const args = ["approvals", "approve", "--state", this.state, "--", id];
    const [status] = await once(spawn(findBinary(), args, { env, stdio: "inherit" }), "exit");
    return status !== 1;
  }

  async stop(): Promise<void> {
    if (this.#child.pid === undefined || this.#child.exitCode !== null || this.#child.signalCode !== null) return;
    this.#child.ref();
    this.#child.stdin.end();
    await once(this.#child, "exit");
  }
}

/** A folder for each policy. It outlasts the program, so that a daily cap does, and is out of the agent's way. */
function defaultState(policy: string): string {
  const given = process.env.XDG_STATE_HOME ?? "";
  const name = createHash("sha256").update(policy).digest("hex").slice(0, 16);
  return join(isAbsolute(given) ? given : join(homedir(), ".local/state"), "gatewright/private", name);
}
