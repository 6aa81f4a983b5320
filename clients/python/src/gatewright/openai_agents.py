"""The adapter for the OpenAI Agents SDK."""

import asyncio
import copy
import json
from typing import Any

from agents import FunctionTool, RunContextWrapper, ToolApprovalItem
from agents.tool_context import ToolContext

from ._async import AnyConversation, reporting_failure
from ._call import Call, ConversationSource, Resource
from ._json import plain
from ._types import Decision, Refused


def guard(tool: FunctionTool, conversation: ConversationSource, *, resource: Resource | None = None) -> FunctionTool:
    """A copy of `tool` that runs only with a permit, and interrupts the run on a `confirm`.

    `conversation` may be a function of the run's `RunContextWrapper`. A tool in a namespace is `namespace.name` to
    the gate.
    """
    guarded = copy.copy(tool)
    invoker = _Invoker(guarded, tool, conversation, resource)
    guarded.needs_approval, guarded.on_invoke_tool = invoker.needs_approval, invoker
    return guarded


async def decision_for(
    interruption: ToolApprovalItem, conversation: AnyConversation, *, resource: Resource | None = None
) -> Decision:
    """What the gate says of an interrupted call. For a `confirm`, show `.approval.url` to a person."""
    tool, args = interruption.qualified_name or "", _parse(interruption.arguments or "")
    call = Call(conversation, None, tool, args, interruption.call_id)
    await call.afind_resource(resource)
    decision = await asyncio.to_thread(call.ask)
    # The run may never be resumed. A permit that a person's approval paid for is kept for the resumed call.
    if not decision.approval:
        await asyncio.to_thread(call.drop, decision)
    return decision


class _Invoker:
    """The `on_invoke_tool` of the guarded copy `tool`."""

    def __init__(
        self, tool: FunctionTool, original: FunctionTool, conversation: ConversationSource, resource: Resource | None
    ) -> None:
        self._tool, self._original, self._conversation, self._resource = tool, original, conversation, resource

    def __agents_bind_function_tool__(self, tool: FunctionTool) -> "_Invoker":
        """The SDK calls this for each copy of the tool, which is how `tool_namespace` gives it another name."""
        invoker = _Invoker(tool, self._original, self._conversation, self._resource)
        if tool.needs_approval == self.needs_approval:
            tool.needs_approval = invoker.needs_approval
        return invoker

    async def _call(self, context: RunContextWrapper[Any], args: Any, id: str) -> Call:
        call = Call(self._conversation, context, self._tool.qualified_name, args, id)
        await call.afind_resource(self._resource)
        return call

    async def needs_approval(self, context: RunContextWrapper[Any], args: dict[str, Any], id: str) -> bool:
        own = self._original.needs_approval
        pauses_anyway = await own(context, args, id) if callable(own) else own
        call = await self._call(context, args, id)
        decision = await asyncio.to_thread(call.ask)
        if decision.enforced and decision.verdict != "allow":
            return decision.verdict == "confirm"
        if pauses_anyway and not decision.approval:
            await asyncio.to_thread(call.drop, decision)
        return pauses_anyway

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        # The SDK can skip `needs_approval`, and its own approval is not the gate's, so the permit is demanded here.
        call = await self._call(context, _parse(arguments), context.tool_call_id)
        try:
            await call.permit()
        except Refused as refusal:
            return str(refusal)
        invoke, errors = _noting_errors(self._original.on_invoke_tool)
        async with reporting_failure(call.failure):
            output = await invoke(context, json.dumps(call.args))
        if not errors:
            return await asyncio.to_thread(call.result, output)
        # The run's `tool_error_formatter` can show the model the error itself.
        await asyncio.to_thread(call.failure, f"{output}\n{errors[0]}")
        return output


def _noting_errors(invoke: Any) -> tuple[Any, list[Exception]]:
    """`invoke`, and the errors that it catches. The SDK turns an error into a string that looks like any result."""
    errors: list[Exception] = []
    if not hasattr(invoke, "_on_handled_error"):
        return invoke, errors

    def note(tool: FunctionTool, error: Exception, *more: object) -> None:
        errors.append(error)
        invoke._on_handled_error(tool, error, *more)

    noting = copy.copy(invoke)
    noting._on_handled_error = note
    return noting, errors


def _parse(arguments: str) -> Any:
    """Arguments that are not JSON stay a string, which the gate denies."""
    try:
        return plain(json.loads(arguments or "{}"))
    except ValueError:
        return arguments
