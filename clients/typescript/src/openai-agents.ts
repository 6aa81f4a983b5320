/** The adapter for the OpenAI Agents SDK. */

import { tool } from "@openai/agents";
import type { FunctionTool, RunContext, RunToolApprovalItem, ToolInputParameters, ToolOptions } from "@openai/agents";
import { Call, type AdapterOptions, type ConversationSource } from "./call.js";
import type { Conversation } from "./conversation.js";
import { Refused } from "./errors.js";
import type { Decision } from "./types.js";

/**
 * The SDK's `tool()`, for a tool that runs only with a permit and interrupts the run on a `confirm`. It takes the
 * definition, since a finished tool turns its errors into strings that look like any result.
 *
 * `conversation` may be a function of the `RunContext`. A tool in a namespace is `namespace.name` to the gate.
 */
export function guardedTool<Parameters extends ToolInputParameters, Context = unknown>(
  definition: ToolOptions<Parameters, Context>,
  conversation: ConversationSource<RunContext<Context>>,
  options: AdapterOptions = {},
): FunctionTool<Context, Parameters, unknown> {
  const { execute, needsApproval: own } = definition;
  const guarded: FunctionTool<Context, Parameters, unknown> = tool<Parameters, Context, unknown>({
    ...definition,
    name: definition.name ?? execute.name,
    // `this` is the copy that `toolNamespace` made, if it made one.
    async needsApproval(this: object | undefined, context: RunContext<Context>, args: never, id?: string) {
      const pausesAnyway = typeof own === "function" ? await own(context, args, id) : own === true;
      const named = { tool: qualified(guarded.name, namespaceOf(this ?? guarded)), args, id };
      return (await Call.of(conversation, context, named, options)).needsApproval(pausesAnyway);
    },
    // The SDK's own approval is not the gate's, so the permit is demanded here.
    async execute(args: never, context: RunContext<Context>, details: CallDetails) {
      const named = {
        tool: qualified(guarded.name, details?.toolCall?.namespace),
        args,
        id: details?.toolCall?.callId,
      };
      const call = await Call.of(conversation, context, named, options);
      try {
        await call.permit();
      } catch (error) {
        if (error instanceof Refused) return error.message;
        throw error;
      }
      return call.run(() => execute(args, context, details));
    },
  } as ToolOptions<Parameters, Context>);
  return guarded;
}

type CallDetails = Parameters<FunctionTool["invoke"]>[2];

/**
 * What the gate says of an interrupted call, as the model wrote it. For a `confirm`, show `.approval.url` to a person.
 * If the tool's schema fills in or transforms arguments, take the approval from `onConfirm` instead.
 */
export async function decisionFor(
  { rawItem }: RunToolApprovalItem,
  conversation: Conversation,
  options: AdapterOptions = {},
): Promise<Decision> {
  if (rawItem.type !== "function_call") throw new TypeError("this interruption is not a function tool's");
  const args: unknown = JSON.parse(rawItem.arguments || "{}");
  const named = { tool: qualified(rawItem.name, rawItem.namespace), args, id: rawItem.callId };
  return (await Call.of(conversation, undefined, named, options)).peek();
}

/** A deferred tool with no namespace is called with its own name as one. */
function qualified(name: string, namespace: string | undefined): string {
  return namespace && namespace !== name ? `${namespace}.${name}` : name;
}

/** The SDK does not export this symbol. Only the choice to pause rests on it, never a permit. */
function namespaceOf(tool: object): string | undefined {
  const key = Object.getOwnPropertySymbols(tool).find((symbol) => symbol.description === "functionToolNamespace");
  return key && Reflect.get(tool, key);
}
