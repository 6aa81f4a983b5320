/** One tool call in a framework, from the first question to its result. Every adapter is built on this. */

import { createHash, randomBytes } from "node:crypto";
import type { Conversation } from "./conversation.js";
import { GateError, InvalidPermit } from "./errors.js";
import { argumentsAsJson } from "./json.js";
import { Recent } from "./recent.js";
import type { Approval, Decision } from "./types.js";

/** A conversation, or a function from the framework's context to one. */
export type ConversationSource<Context> = Conversation | ((context: Context) => Conversation | Promise<Conversation>);

export interface AdapterOptions {
  /** Gives a call's `resource`, or undefined. */
  resource?: (tool: string, args: any) => unknown;
  /** Called when a call is about to pause for a person. */
  onConfirm?: (approval: Approval) => unknown;
}

const nextIds = new Recent<string, string>();

/**
 * A framework asks about a call, pauses, and asks again, so the call keeps one `call_id` until it has run.
 * Some models begin their ids anew each turn. So once an id has been used, the same call gets a new one.
 */
export class Call {
  readonly #firstId: string;
  #id: string;

  private constructor(
    readonly conversation: Conversation,
    readonly tool: string,
    readonly args: unknown,
    frameworkId: string,
    readonly options: AdapterOptions,
  ) {
    const fingerprint = createHash("sha256").update(JSON.stringify([conversation.id, frameworkId, tool, args]));
    this.#firstId = `${frameworkId.slice(-48)}:${fingerprint.digest("hex").slice(0, 24)}`;
    this.#id = nextIds.get(this.#firstId) ?? this.#firstId;
  }

  static async of<Context>(
    source: ConversationSource<Context>,
    context: Context,
    { tool, args, id = "" }: { tool: string; args: unknown; id?: string | undefined },
    options: AdapterOptions,
  ): Promise<Call> {
    const conversation = typeof source === "function" ? await source(context) : source;
    return new Call(conversation, tool, argumentsAsJson(args), id, options);
  }

  /** Whether the framework should pause for a person. `pausesAnyway` is the tool's own setting. */
  async needsApproval(pausesAnyway: boolean): Promise<boolean> {
    const decision = await this.#ask();
    if (decision.enforced && decision.verdict !== "allow") {
      if (decision.verdict === "confirm" && decision.approval) await this.options.onConfirm?.(decision.approval);
      return decision.verdict === "confirm";
    }
    if (pausesAnyway) await this.#drop(decision);
    return pausesAnyway;
  }

  /** What the gate says of a call that has paused. */
  async peek(): Promise<Decision> {
    const decision = await this.#ask();
    await this.#drop(decision);
    return decision;
  }

  /** Returns only if the call may run now. Throws `Refused` if not. */
  async permit(): Promise<void> {
    try {
      await this.conversation.permit(this.tool, this.args, await this.#asking());
    } catch (error) {
      // The permit under this id expired during a pause, or an earlier process used it.
      const expired = error instanceof InvalidPermit || hasStatus(error, 403);
      if (!expired && !hasStatus(error, 409)) throw error;
      if (expired) await this.conversation.failure(this.tool, this.args, "The call was not run.", this.#id);
      this.#id = this.#retireId();
      await this.conversation.permit(this.tool, this.args, await this.#asking());
    }
    this.#retireId();
  }

  /** Runs the permitted call, and reports its result or its error. */
  run<T>(work: () => T): Promise<Awaited<T>> {
    return this.conversation.run(this.tool, this.args, this.#id, work);
  }

  async #asking() {
    return { callId: this.#id, resource: await this.options.resource?.(this.tool, this.args) };
  }

  async #ask(): Promise<Decision> {
    try {
      return await this.conversation.authorize(this.tool, this.args, await this.#asking());
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      this.#id = this.#retireId();
      return this.conversation.authorize(this.tool, this.args, await this.#asking());
    }
  }

  /** A paused run may never resume, so its permit is given back, unless a person's approval paid for it. */
  async #drop(decision: Decision): Promise<void> {
    if (decision.verdict !== "allow" || decision.approval) return;
    this.#id = this.#retireId();
    await this.conversation.gate.release(decision.token);
  }

  #retireId(): string {
    const next = `${this.#firstId}:${randomBytes(6).toString("hex")}`;
    nextIds.set(this.#firstId, next);
    return next;
  }
}

function hasStatus(error: unknown, status: number): boolean {
  return error instanceof GateError && error.status === status;
}
