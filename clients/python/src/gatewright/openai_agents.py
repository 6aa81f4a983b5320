"""The adapter for the OpenAI Agents SDK."""

import copy
import json
from collections.abc import Callable
from typing import Any

from agents import FunctionTool, RunContextWrapper, ToolApprovalItem
from agents.tool_context import ToolContext

from ._async import AnyConversation, AsyncConversation, resolve
from ._json import plain
from ._types import Decision, Refused


def guard(tool: FunctionTool, conversation: AnyConversation | Callable[[Any], AnyConversation]) -> FunctionTool:
    """A copy of `tool` that runs only with a permit, and interrupts the run on a `confirm`.

    `conversation` may be a function of the run's `RunContextWrapper`.
    """
    own_approval, invoke = tool.needs_approval, tool.on_invoke_tool

    async def needs_approval(context: RunContextWrapper[Any], args: dict[str, Any], call_id: str) -> bool:
        decision = await _ask(resolve(conversation, context), tool.name, args, call_id)
        if decision.enforced and decision.verdict != "allow":
            return decision.verdict == "confirm"
        return await own_approval(context, args, call_id) if callable(own_approval) else own_approval

    # The SDK can skip `needs_approval`, and its own approval is not the gate's, so the permit is demanded here.
    async def on_invoke_tool(context: ToolContext[Any], arguments: str) -> Any:
        gate, args = resolve(conversation, context), _parse(arguments)
        call_id = gate.blocking.call_id(context.tool_call_id, tool.name, args)
        try:
            await gate.permit(tool.name, args, call_id=call_id)
        except Refused as refusal:
            return str(refusal)
        return await gate.follow(tool.name, args, lambda: invoke(context, json.dumps(args)), call_id=call_id)

    guarded = copy.copy(tool)
    guarded.needs_approval, guarded.on_invoke_tool = needs_approval, on_invoke_tool
    return guarded


async def decision_for(interruption: ToolApprovalItem, conversation: AnyConversation) -> Decision:
    """What the gate says of an interrupted call. For a `confirm`, show `.approval.url` to a person."""
    args = _parse(interruption.arguments or "")
    return await _ask(resolve(conversation, None), interruption.name or "", args, interruption.call_id)


async def _ask(gate: AsyncConversation, tool: str, args: dict[str, Any], call_id: str | None) -> Decision:
    return await gate.authorize(tool, args, call_id=gate.blocking.call_id(call_id, tool, args))


def _parse(arguments: str) -> Any:
    """Arguments that are not JSON stay a string, which the gate denies."""
    try:
        return plain(json.loads(arguments or "{}"))
    except ValueError:
        return arguments
