import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { ApprovalRequired, Denied, GateError } from "./errors.js";
import type { Gate } from "./gate.js";
import { argumentsAsJson, resultAsJson } from "./json.js";
import { Recent } from "./recent.js";
import type { Approval, Decision, Principal, Receipt, Trust } from "./types.js";

export interface AskOptions {
  /** Asking again under the same id gives the same permit. Report the call's result under it too. */
  callId?: string;
  /** What you know of the thing acted on, as the policy declares it. */
  resource?: unknown;
  /** For hosts that track taint themselves. It can only lower trust and add labels. */
  context?: { trust: Trust; labels: readonly string[] };
}

export interface GuardOptions<Args> {
  /** Called when the call waits for a person. */
  onConfirm?: (approval: Approval) => unknown;
  /** How long to wait for that person. */
  waitMs?: number;
  /** Gives the tool's `resource`. */
  resource?: (args: Args) => unknown;
}

const heardUser = new Recent<string, true>();
let hasWarned = false;

/** Notes that a conversation, or its parent, has the user's words. */
export function noteUser(conversation: string): void {
  heardUser.set(conversation, true);
}

/** One conversation. Report everything that the agent reads, before it reads it. */
export class Conversation {
  constructor(
    readonly gate: Gate,
    readonly id: string,
    readonly principal: Principal,
  ) {}

  /** Reports any event, such as a `summary` or a `handoff`. */
  event(event: { type: string; [field: string]: unknown }): Promise<Receipt> {
    if (event.type === "user") noteUser(this.id);
    return this.gate.send(`/v1/conversations/${encodeURIComponent(this.id)}/events`, event);
  }

  /** Reports the user's own words. */
  async user(text: string): Promise<void> {
    await this.event({ type: "user", text });
  }

  /** Reports the system prompt. */
  async system(text: string): Promise<void> {
    await this.event({ type: "system", text });
  }

  /** Reports text that the user pasted, or that a machine wrote. */
  async quoted(text: string): Promise<void> {
    await this.event({ type: "quoted", text });
  }

  /**
   * Reports what a tool returned, and gives what the agent may read. That is `content` itself, unless the gate removed
   * passages from it: then it is the cleaned JSON.
   */
  async result<T>(tool: string, args: unknown, content: T, callId?: string): Promise<T> {
    try {
      const { json, opaque } = resultAsJson(content);
      const { cleaned = json } = await this.#report(tool, args, json, callId);
      // An image could say anything, whichever tool returned it.
      if (opaque) await this.quoted("");
      return isDeepStrictEqual(cleaned, json) ? content : (cleaned as T);
    } catch (error) {
      // The agent gets this error in place of the result, and the gate still waits for the call's outcome.
      if (!(error instanceof GateError) || error.status === 400 || error.status === 413) {
        await this.failure(tool, args, error, callId).catch(() => {});
      }
      throw error;
    }
  }

  /** Reports a tool's error, which the agent may read too. */
  async failure(tool: string, args: unknown, error: unknown, callId?: string): Promise<void> {
    const text = error instanceof Error || typeof error !== "object" ? String(error) : JSON.stringify(error);
    await this.#report(tool, args, { content: [{ type: "text", text }], isError: true }, callId);
  }

  /** Decides a call. */
  authorize(tool: string, args: unknown, options: AskOptions = {}): Promise<Decision> {
    if (!hasWarned && !heardUser.has(this.id)) {
      hasWarned = true;
      process.emitWarning(
        "Gatewright was asked about a call before this program reported the user's words. Unless they were reported " +
          "elsewhere, it will ask about values that the user gave. Call `conversation.user(text)` first.",
      );
    }
    return this.gate.authorize(this.principal, tool, args, { ...options, conversation: this.id });
  }

  /** Returns only if this call may run now, its permit verified and used up. Throws `Refused` if not. */
  async permit(tool: string, args: unknown, options: AskOptions = {}): Promise<Decision> {
    const decision = await this.authorize(tool, args, options);
    if (decision.verdict === "allow") {
      await this.gate.redeem(decision.token, this.principal, tool, args);
    } else if (decision.enforced) {
      const waits = decision.verdict === "confirm" && decision.approval;
      throw waits ? new ApprovalRequired(decision, waits) : new Denied(decision);
    }
    return decision;
  }

  /** Runs a permitted call, and reports its result or its error. */
  async run<T>(tool: string, args: unknown, callId: string, work: () => T): Promise<Awaited<T>> {
    const sent = argumentsAsJson(args);
    let content: Awaited<T>;
    try {
      content = await work();
    } catch (error) {
      await this.failure(tool, sent, error, callId);
      throw error;
    }
    return await this.result(tool, sent, content, callId);
  }

  /** A function that runs `work` only with a permit, and reports what it returns. */
  guard<Args extends object, T>(
    tool: string,
    work: (args: Args) => T,
    { onConfirm, waitMs = 0, resource }: GuardOptions<Args> = {},
  ): (args: Args) => Promise<Awaited<T>> {
    return async (args): Promise<Awaited<T>> => {
      const callId = randomUUID();
      const permit = async () => this.permit(tool, args, { callId, resource: await resource?.(args) });
      try {
        await permit();
      } catch (error) {
        if (!(error instanceof ApprovalRequired)) throw error;
        await onConfirm?.(error.approval);
        if ((await this.gate.wait(error.approval, waitMs)) === "pending") throw error;
        await permit();
      }
      return await this.run(tool, args, callId, () => work(args));
    };
  }

  #report(tool: string, args: unknown, content: unknown, callId?: string): Promise<Receipt> {
    return this.event({ type: "result", tool, args: argumentsAsJson(args), call_id: callId, content });
  }
}
