"""The adapter for LangChain agents and LangGraph's `ToolNode`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import asdict
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, interrupt

from ._async import reporting_failure
from ._call import Call, ConversationSource, Resource
from ._types import Decision, Refused

Outcome = ToolMessage | Command[Any]


class GateMiddleware(AgentMiddleware):
    """Runs each tool only with a permit, and interrupts the graph on a `confirm`.

    Put it last among the middleware, so that nothing changes a call after it is decided. `conversation` may be a
    function of the `ToolCallRequest`. Resume with `True` to have the gate asked again, or `False` to drop the call.
    """

    def __init__(self, conversation: ConversationSource, *, resource: Resource | None = None) -> None:
        super().__init__()
        self._conversation, self._resource = conversation, resource

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Outcome]) -> Outcome:
        call = _GraphCall(self._conversation, request)
        call.find_resource(self._resource)
        if refusal := call.refusal():
            return refusal
        try:
            outcome = handler(request)
        except BaseException as error:
            call.raised(error)
            raise
        return call.returned(outcome)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Outcome]]
    ) -> Outcome:
        call = _GraphCall(self._conversation, request)
        await call.afind_resource(self._resource)
        if refusal := await asyncio.to_thread(call.refusal):
            return refusal
        async with reporting_failure(call.raised):
            outcome = await handler(request)
        return await asyncio.to_thread(call.returned, outcome)


class _Dropped(Exception):
    """The graph was resumed with `False`."""


class _GraphCall(Call):
    def __init__(self, conversation: ConversationSource, request: ToolCallRequest) -> None:
        self._graph_id = request.tool_call["id"]
        super().__init__(conversation, request, request.tool_call["name"], request.tool_call["args"], self._graph_id)

    def refusal(self) -> ToolMessage | None:
        """None once the call has its permit. A resumed graph runs this again from the top."""
        try:
            self.use(self._decide)
        except (Refused, _Dropped) as refusal:
            return ToolMessage(str(refusal), tool_call_id=self._graph_id, name=self.tool, status="error")
        return None

    def _decide(self) -> Decision:
        while True:
            decision = self.ask()
            if decision.verdict == "deny" or not decision.approval or not decision.enforced:
                return decision
            pause = {"tool": self.tool, "args": self.args, "message": decision.message}
            # An approval that was just used is the one that the graph paused for, so its resume value still counts.
            if not interrupt({**pause, "approval": asdict(decision.approval)}):
                self.drop(decision)
                raise _Dropped("A person rejected this call.")
            if decision.verdict == "allow":
                return decision

    def raised(self, error: BaseException) -> None:
        # A tool's own interrupt or hand-off says nothing to the model, but the call is over all the same.
        self.failure("" if isinstance(error, GraphBubbleUp) else error)

    def returned(self, outcome: Outcome) -> Outcome:
        messages = [message for message in _messages(outcome) if not isinstance(message, RemoveMessage)]
        for message in messages:
            if isinstance(message, ToolMessage) and message.status != "error":
                message.content = self.result(message.content)
            else:
                # The model reads this too, and the policy's `returns` clauses do not speak of it.
                self.failure(message.content if isinstance(message, BaseMessage) else message)
        if not messages:
            self.result("")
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
