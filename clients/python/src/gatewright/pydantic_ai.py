"""The adapter for Pydantic AI."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import pydantic_ai
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

from ._async import AnyConversation, resolve
from ._types import ApprovalRequired, Denied


@dataclass
class GuardedToolset(WrapperToolset[Any]):
    """Runs each of the wrapped tools only with a permit, and defers the call on a `confirm`.

    `conversation` may be a function of the `RunContext`. The agent's `output_type` must include
    `DeferredToolRequests`.
    """

    conversation: AnyConversation | Callable[[Any], AnyConversation]

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: pydantic_ai.RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        gate = resolve(self.conversation, ctx)
        call_id = gate.blocking.call_id(ctx.tool_call_id, name, tool_args)
        # `ctx.tool_call_approved` is also true for edited arguments, so only the gate's own approval counts.
        try:
            await gate.permit(name, tool_args, call_id=call_id)
        except ApprovalRequired as pause:
            raise pydantic_ai.ApprovalRequired({"message": str(pause), "approval": asdict(pause.approval)}) from None
        except Denied as denial:
            raise ToolFailed(str(denial)) from None
        whole: list[pydantic_ai.ToolReturn[Any]] = []

        async def run() -> Any:
            outcome = await self.wrapped.call_tool(name, tool_args, ctx, tool)
            if not isinstance(outcome, pydantic_ai.ToolReturn):
                return outcome
            whole.append(outcome)
            return outcome.return_value

        value = await gate.follow(name, tool_args, run, call_id=call_id)
        if not whole:
            return value
        if whole[0].content:
            # The model reads this too, and the policy's `returns` clauses do not speak of it.
            await gate.failure(name, tool_args, whole[0].content, call_id=call_id)
        return replace(whole[0], return_value=value)
