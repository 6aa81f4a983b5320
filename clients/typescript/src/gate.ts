/// <reference lib="esnext.disposable" preserve="true" />
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Connection } from "./connection.js";
import { Conversation, noteUser, type AskOptions } from "./conversation.js";
import { InvalidPermit } from "./errors.js";
import { argumentsAsJson } from "./json.js";
import { verifyPermit } from "./permit.js";
import { PrivateServer } from "./private-server.js";
import type { Approval, Decision, Jwks, Principal, Status } from "./types.js";

const MAX_POLL_MS = 60_000;

export interface GateOptions {
  /** A policy file or folder, for a private gate. */
  policy?: string;
  /** The folder for a private gate's record. By default each policy has its own, in the user's state folder. */
  state?: string;
  /** More options for a private gate's `gatewright serve`. */
  options?: readonly string[];
  /** A server's address. By default `$GATEWRIGHT_SERVER`, or else the local one. */
  url?: string;
  /** Its token. By default the one in `$GATEWRIGHT_TOKEN_FILE`, or else in `.gatewright/host.token`. */
  token?: string;
  timeoutMs?: number;
}

export interface ConversationOptions {
  /** The tools and resources that the task may use. It never changes. */
  scope?: Record<string, unknown>;
  /** The ids of the conversations that this one continues or works for. */
  parents?: readonly string[];
  /** Your own name for it. The same principal and key join the same conversation. */
  key?: string;
}

/** A gate. `new Gate("my.gate")` starts a private one, which stops with this program. `{url, token}` uses a server. */
export class Gate {
  readonly #private?: PrivateServer;
  readonly #connection: Promise<Connection>;
  #jwks: Jwks = { keys: [] };

  constructor(given: string | GateOptions = {}) {
    const named = (text: string): GateOptions => (text.includes("://") ? { url: text } : { policy: text });
    const {
      policy,
      state,
      options = [],
      url,
      token,
      timeoutMs = 120_000,
    } = typeof given === "string" ? named(given) : given;
    if (policy && (url || token !== undefined)) throw new TypeError("give a policy, or else a server and its token");
    const server = (this.#private = policy ? new PrivateServer(policy, state, options) : undefined);
    const file = process.env.GATEWRIGHT_TOKEN_FILE ?? ".gatewright/host.token";
    this.#connection = Promise.all([
      server?.url ?? url ?? process.env.GATEWRIGHT_SERVER ?? "http://127.0.0.1:7411",
      server?.token("host") ?? token ?? readFile(file, "utf8"),
    ]).then(([address, bearer]) => new Connection(address, bearer, timeoutMs));
    // A failure to start is thrown by the first request.
    this.#connection.catch(() => {});
  }

  /** A private gate's folder, which holds its record and `approver.token`. */
  get state(): string | undefined {
    return this.#private?.state;
  }

  /** Opens a conversation, or joins the one that this principal opened with the same `key`. */
  async conversation(who: Principal | string, options: ConversationOptions = {}): Promise<Conversation> {
    const principal = typeof who === "string" ? { id: who } : who;
    const { id } = await this.send<{ id: string }>("/v1/conversations", argumentsAsJson({ principal, ...options }));
    if (options.parents?.length) noteUser(id);
    return new Conversation(this, id, principal);
  }

  /** Decides a call. */
  async authorize(
    principal: Principal,
    tool: string,
    args: unknown,
    { callId, ...more }: AskOptions & { conversation?: string } = {},
  ): Promise<Decision> {
    const request = argumentsAsJson({ principal, tool, args, call_id: callId, ...more });
    const ask = () => this.send<Decision & { approval?: { checking?: boolean } }>("/v1/authorize", request);
    let answer = await ask();
    // Nobody can approve a request while its check runs. Asking again waits for the check.
    if (answer.approval?.checking) answer = await ask();
    const approval = answer.approval ? { ...answer.approval, digest: answer.digest } : undefined;
    return { ...answer, approval, message: answer.message ?? "", enforced: answer.enforced !== false };
  }

  /** Where `approval` stands, after waiting up to `waitMs` for a person. */
  async wait(approval: Approval, waitMs = 0): Promise<Status> {
    const deadline = performance.now() + waitMs;
    for (;;) {
      const heldMs = Math.min(Math.max(deadline - performance.now(), 0), MAX_POLL_MS);
      const path = `${approvalPath(approval)}?wait=${(heldMs / 1000).toFixed(3)}`;
      const { status } = await (await this.#connection).send<Approval>(path, undefined, { heldMs });
      if (status !== "pending" || performance.now() >= deadline) return status;
    }
  }

  /** Approves or rejects. On a server, this needs an approver's token. */
  async settle(
    approval: Approval,
    { approve, ...more }: { approve: boolean; note?: string; lasting?: boolean },
  ): Promise<void> {
    const ruling = { digest: approval.digest, decision: approve ? "approve" : "reject", ...more };
    await (
      await this.#connection
    ).send(approvalPath(approval), ruling, { token: await this.#private?.token("approver") });
  }

  /**
   * An `onConfirm` that shows a private gate's request in the terminal, and asks. With no terminal, or on a server, it
   * prints the address of the request's page.
   */
  readonly ask = async (approval: Approval): Promise<void> => {
    if (!this.#private || !process.stdin.isTTY) {
      const signIn = this.state ? ` (sign in with the token in ${join(this.state, "approver.token")})` : "";
      console.error("%s", `Approve or reject at ${approval.url}${signIn} ${approval.remembers ?? ""}`);
    } else if (!(await this.#private.askInTerminal(approval.id)) && (await this.wait(approval)) === "pending") {
      await this.settle(approval, { approve: false });
    }
  };

  /** The public keys, for `verifyPermit`. */
  jwks(): Promise<Jwks> {
    return this.send("/.well-known/jwks.json");
  }

  /** Verifies that `token` permits exactly this call, and uses it up. */
  async redeem(token: string, principal: Principal, tool: string, args: unknown): Promise<void> {
    try {
      await verifyPermit(token, this.#jwks, principal, tool, args);
    } catch (error) {
      if (!(error instanceof InvalidPermit)) throw error;
      // The key may be new.
      this.#jwks = await this.jwks();
      await verifyPermit(token, this.#jwks, principal, tool, args);
    }
    await this.send("/v1/permits/redeem", { token });
  }

  /** Gives back the permit of a call that did not run, so that it counts towards no total. */
  async release(token: string): Promise<void> {
    await this.send("/v1/permits/release", { token });
  }

  /** Posts `body` to any route of the API, or gets it if there is none. */
  async send<T>(path: string, body?: unknown): Promise<T> {
    return (await this.#connection).send(path, body);
  }

  /** Closes the connections, and stops a private gate. */
  async close(): Promise<void> {
    (await this.#connection.catch(() => undefined))?.close();
    await this.#private?.stop();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

function approvalPath(approval: Approval): string {
  return `/v1/approvals/${encodeURIComponent(approval.id)}`;
}
