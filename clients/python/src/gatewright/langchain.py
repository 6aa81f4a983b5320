"""The adapter for LangChain agents and LangGraph's `ToolNode`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import asdict
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, interrupt

from ._async import AnyConversation, resolve
from ._types import Approval, Refused

Outcome = ToolMessage | Command[Any]


class GateMiddleware(AgentMiddleware):
    """Runs each tool only with a permit, and interrupts the graph on a `confirm`.

    Put it last among the middleware, so that nothing changes a call after it is decided. `conversation` may be a
    function of the `ToolCallRequest`. Resume with `True` to have the gate asked again, or `False` to drop the call.
    """

    def __init__(self, conversation: AnyConversation | Callable[[Any], AnyConversation]) -> None:
        super().__init__()
        self._conversation = conversation

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Outcome]) -> Outcome:
        call = _Call(request, self._conversation)
        if refusal := call.refusal():
            return refusal
        try:
            outcome = handler(request)
        except Exception as error:
            call.failed(error)
            raise
        return call.returned(outcome)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Outcome]]
    ) -> Outcome:
        call = _Call(request, self._conversation)
        if refusal := await asyncio.to_thread(call.refusal):
            return refusal
        try:
            outcome = await handler(request)
        except Exception as error:
            await asyncio.to_thread(call.failed, error)
            raise
        return await asyncio.to_thread(call.returned, outcome)


class _Call:
    def __init__(self, request: ToolCallRequest, conversation: AnyConversation | Callable[[Any], AnyConversation]):
        self.gate = resolve(conversation, request).blocking
        self.tool, self.args, self.id = request.tool_call["name"], request.tool_call["args"], request.tool_call["id"]
        self.call_id = self.gate.call_id(self.id, self.tool, self.args)

    def refusal(self) -> ToolMessage | None:
        """None once the call has its permit. A resumed graph runs this again from the top."""
        while True:
            decision = self.gate.authorize(self.tool, self.args, call_id=self.call_id)
            approval = decision.approval if decision.verdict != "deny" else None
            # An approval that was just used is the one that the graph paused for, so its resume value still counts.
            if approval and not self._resumed(approval, decision.message):
                return self._error("A person rejected this call.")
            if not approval or decision.verdict == "allow":
                break
        try:
            self.gate.use(decision, self.tool, self.args)
        except Refused as refusal:
            return self._error(str(refusal))
        return None

    def _resumed(self, approval: Approval, message: str) -> bool:
        return bool(interrupt({"tool": self.tool, "args": self.args, "message": message, "approval": asdict(approval)}))

    def _error(self, text: str) -> ToolMessage:
        return ToolMessage(text, tool_call_id=self.id, name=self.tool, status="error")

    def failed(self, error: Exception) -> None:
        if not isinstance(error, GraphBubbleUp):
            self.gate.failure(self.tool, self.args, error, call_id=self.call_id)

    def returned(self, outcome: Outcome) -> Outcome:
        for message in _messages(outcome):
            if isinstance(message, ToolMessage) and message.status != "error":
                message.content = self.gate.result(self.tool, self.args, message.content, call_id=self.call_id)
            elif not isinstance(message, RemoveMessage):
                # The model reads this too, and the policy's `returns` clauses do not speak of it.
                said = message.content if isinstance(message, BaseMessage) else message
                self.gate.failure(self.tool, self.args, said, call_id=self.call_id)
        return outcome


def _messages(value: object, *, listed: bool = False) -> Iterator[object]:
    """Every message in a tool's outcome, however a `Command` spells its update. `listed` is inside `messages`."""
    if isinstance(value, BaseMessage):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _messages(item, listed=listed)
    elif listed:
        yield value
    elif isinstance(value, Command):
        yield from _messages(value.update, listed=isinstance(value.update, list))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _messages(item, listed=key == "messages")
    elif hasattr(value, "messages"):
        yield from _messages(value.messages, listed=True)
