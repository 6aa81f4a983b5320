"""The adapter for Pydantic AI."""

import asyncio
from dataclasses import asdict, dataclass, replace
from typing import Any

import pydantic_ai
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

from ._async import reporting_failure
from ._call import Call, ConversationSource, Resource
from ._types import ApprovalRequired, Denied


@dataclass
class GuardedToolset(WrapperToolset[Any]):
    """Runs each of the wrapped tools only with a permit, and defers the call on a `confirm`.

    `conversation` may be a function of the `RunContext`. The agent's `output_type` must include
    `DeferredToolRequests`.
    """

    conversation: ConversationSource
    resource: Resource | None = None

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: pydantic_ai.RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call = Call(self.conversation, ctx, name, tool_args, ctx.tool_call_id)
        await call.afind_resource(self.resource)
        # `ctx.tool_call_approved` is also true for edited arguments, so only the gate's own approval counts.
        try:
            await call.permit()
        except ApprovalRequired as pause:
            raise pydantic_ai.ApprovalRequired({"message": str(pause), "approval": asdict(pause.approval)}) from None
        except Denied as denial:
            raise ToolFailed(str(denial)) from None
        async with reporting_failure(call.failure):
            outcome = await self.wrapped.call_tool(name, tool_args, ctx, tool)
        if not isinstance(outcome, pydantic_ai.ToolReturn):
            return await asyncio.to_thread(call.result, outcome)
        value = await asyncio.to_thread(call.result, outcome.return_value)
        if outcome.content:
            # The model reads this too, and the policy's `returns` clauses do not speak of it.
            await asyncio.to_thread(call.failure, outcome.content)
        return replace(outcome, return_value=value)
