/** The adapter for the Vercel AI SDK. */

import type { Tool, ToolExecutionOptions, ToolSet } from "ai";
import { Call, type AdapterOptions, type ConversationSource } from "./call.js";
import type { Conversation } from "./conversation.js";
import type { Decision } from "./types.js";

type CallContext = Pick<ToolExecutionOptions<unknown>, "toolCallId" | "messages" | "context">;

/**
 * Copies of `tools` that run only with a permit, and ask for approval on a `confirm`. A denial reaches the model as the
 * tool's error. `conversation` may be a function of the call's options.
 */
export function guardTools<Tools extends ToolSet>(
  tools: Tools,
  conversation: ConversationSource<CallContext>,
  options: AdapterOptions = {},
): Tools {
  const guard = (name: string, tool: Tool): Tool => {
    const { execute, needsApproval: own } = tool;
    if (!execute) throw new TypeError(`the tool ${name} has no \`execute\`, so the gate cannot stand before it`);
    const callOf = (args: unknown, context: CallContext) =>
      Call.of(conversation, context, { tool: name, args, id: context.toolCallId }, options);
    return {
      ...tool,
      async needsApproval(args, context) {
        const pausesAnyway = typeof own === "function" ? await own(args, context) : own === true;
        return (await callOf(args, context)).needsApproval(pausesAnyway);
      },
      // `toolApproval` overrides `needsApproval`, and the SDK's approval is not the gate's, so the permit is demanded here.
      async execute(args, context) {
        const call = await callOf(args, context);
        await call.permit();
        return call.run(() => finalOutput(execute.call(tool, args, context)));
      },
    } as Tool;
  };
  return Object.fromEntries(Object.entries(tools).map(([name, tool]) => [name, guard(name, tool as Tool)])) as Tools;
}

/** What the gate says of a `tool-approval-request`. For a `confirm`, show `.approval.url` to a person. */
export async function decisionFor(
  { toolCall }: { toolCall: { toolCallId: string; toolName: string; input: unknown } },
  conversation: Conversation,
  options: AdapterOptions = {},
): Promise<Decision> {
  const named = { tool: toolCall.toolName, args: toolCall.input, id: toolCall.toolCallId };
  return (await Call.of(conversation, undefined, named, options)).peek();
}

/** A tool that streams gives its last value to the model. */
async function finalOutput(output: unknown): Promise<unknown> {
  if (typeof output !== "object" || output === null || !(Symbol.asyncIterator in output)) return output;
  let last: unknown;
  for await (last of output as AsyncIterable<unknown>);
  return last;
}
