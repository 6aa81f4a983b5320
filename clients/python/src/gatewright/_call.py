"""One tool call in a framework, from the first question to its result. Every adapter is built on this."""

import asyncio
import hashlib
import inspect
import json
import secrets
from collections.abc import Callable
from typing import Any

from ._async import AnyConversation, AsyncConversation
from ._json import plain
from ._types import Decision, GateError, InvalidPermit

ConversationSource = AnyConversation | Callable[[Any], AnyConversation]
"""A conversation, or a function from the framework's context to one."""

Resource = Callable[[str, Any], Any]
"""A function from a tool's name and arguments to its `resource`, or to None."""


class Call:
    """A framework asks about a call, pauses, and asks again, so the call keeps one `call_id` until it has run.

    Some models begin their ids anew each turn. So once an id has been used, the same call gets a new one.
    """

    def __init__(self, source: ConversationSource, context: object, tool: str, args: Any, id: str | None) -> None:
        conversation = source(context) if callable(source) else source
        self.conversation = conversation.blocking if isinstance(conversation, AsyncConversation) else conversation
        self.tool, self.args = tool, plain(args)
        self.resource: Any = None
        fingerprint = hashlib.sha256(json.dumps([id, tool, self.args], sort_keys=True).encode()).hexdigest()
        self._first_id = f"{(id or '')[-48:]}:{fingerprint[:16]}"
        self._key = (self.conversation.id, self._first_id)
        self.id = self.conversation.gate._next_call_ids.get(self._key) or self._first_id

    def find_resource(self, resource: Resource | None) -> None:
        self.resource = resource(self.tool, self.args) if resource and isinstance(self.args, dict) else None

    async def afind_resource(self, resource: Resource | None) -> None:
        self.find_resource(resource)
        if inspect.isawaitable(self.resource):
            self.resource = await self.resource

    def ask(self) -> Decision:
        """What the gate says. An `allow` holds a permit, which `use` or `drop` must follow."""
        try:
            return self.conversation.authorize(self.tool, self.args, call_id=self.id, resource=self.resource)
        except GateError as error:
            if error.status != 409:
                raise
        self.id = self._retire_id()
        return self.conversation.authorize(self.tool, self.args, call_id=self.id, resource=self.resource)

    def use(self, decide: Callable[[], Decision]) -> None:
        """Returns only if the call may run now. `decide` gives the gate's latest answer. Raises `Refused` if not."""
        decision = decide()
        try:
            self.conversation.use(decision, self.tool, self.args)
        except GateError as error:
            # The permit under this id expired during a pause, or an earlier process used it.
            expired = isinstance(error, InvalidPermit) or error.status == 403
            if not expired and error.status != 409:
                raise
            if expired:
                self.failure("The call was not run.")
            self.id = self._retire_id()
            self.conversation.use(decide(), self.tool, self.args)
        self._retire_id()

    async def permit(self) -> None:
        await asyncio.to_thread(self.use, self.ask)

    def drop(self, decision: Decision) -> None:
        """Gives back the permit, if `decision` holds one, of a call that does not run now."""
        if decision.verdict == "allow":
            self.id = self._retire_id()
            self.conversation.gate.release(decision.token)

    def result(self, content: Any) -> Any:
        return self.conversation.result(self.tool, self.args, content, call_id=self.id)

    def failure(self, error: object) -> None:
        self.conversation.failure(self.tool, self.args, error, call_id=self.id)

    def _retire_id(self) -> str:
        next_id = f"{self._first_id}:{secrets.token_hex(6)}"
        self.conversation.gate._next_call_ids.put(self._key, next_id)
        return next_id
