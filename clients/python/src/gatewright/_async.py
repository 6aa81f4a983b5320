"""The asyncio client. Each request runs on a worker thread; a wait for a person holds none."""

import asyncio
import contextlib
import functools
import inspect
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Any, ParamSpec, Self, TypeVar

from ._client import Conversation, Gate, arguments
from ._json import plain
from ._private import StrPath
from ._types import Approval, ApprovalRequired, Principal, Status

P = ParamSpec("P")
R = TypeVar("R")

_POLL = 0.25


def _threaded(function: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    async def run(*positional: P.args, **named: P.kwargs) -> R:
        return await asyncio.to_thread(function, *positional, **named)

    return run


class AsyncGate:
    """`Gate`, with every method awaitable."""

    def __init__(
        self,
        url: StrPath | None = None,
        token: str | None = None,
        *,
        policy: StrPath | None = None,
        state: StrPath | None = None,
        options: Sequence[str] = (),
        timeout: float = 120.0,
    ) -> None:
        self.blocking = Gate(url, token, policy=policy, state=state, options=options, timeout=timeout)
        self.ask = _threaded(self.blocking.ask)
        self.release = _threaded(self.blocking.release)
        self.authorize = _threaded(self.blocking.authorize)
        self.settle = _threaded(self.blocking.settle)
        self.jwks = _threaded(self.blocking.jwks)
        self.redeem = _threaded(self.blocking.redeem)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.blocking.close()

    async def conversation(self, principal: Principal | str, **options: Any) -> "AsyncConversation":
        return AsyncConversation(await asyncio.to_thread(self.blocking.conversation, principal, **options))

    async def wait(self, approval: Approval, seconds: float = 0.0) -> Status:
        return await _wait(self.blocking, approval, seconds)


async def _wait(gate: Gate, approval: Approval, seconds: float) -> Status:
    deadline = time.monotonic() + seconds
    while (status := await asyncio.to_thread(gate.wait, approval)) == "pending" and time.monotonic() < deadline:
        await asyncio.sleep(_POLL)
    return status


class AsyncConversation:
    """`Conversation`, with every method awaitable."""

    def __init__(self, blocking: Conversation) -> None:
        self.blocking, self.id = blocking, blocking.id
        self.event = _threaded(blocking.event)
        self.user = _threaded(blocking.user)
        self.system = _threaded(blocking.system)
        self.quoted = _threaded(blocking.quoted)
        self.failure = _threaded(blocking.failure)
        self.authorize = _threaded(blocking.authorize)
        self.permit = _threaded(blocking.permit)

    async def result(self, tool: str, args: Mapping[str, Any], content: R, *, call_id: str | None = None) -> R:
        return await asyncio.to_thread(self.blocking.result, tool, args, content, call_id=call_id)

    def guard(
        self,
        name: str | None = None,
        *,
        on_confirm: Callable[[Approval], Awaitable[object]] | None = None,
        wait: float = 0.0,
        resource: Callable[..., Any] | None = None,
    ) -> Callable[[Callable[P, Awaitable[R]]], Callable[P, Awaitable[R]]]:
        """`Conversation.guard`, for async functions."""

        def decorate(function: Callable[P, Awaitable[R]]) -> Callable[P, Awaitable[R]]:
            tool, signature = name or function.__name__, inspect.signature(function)

            @functools.wraps(function)
            async def guarded(*positional: P.args, **named: P.kwargs) -> R:
                args, call_id = arguments(signature, positional, named), secrets.token_hex(12)
                try:
                    await self.permit(tool, args, call_id=call_id, resource=resource and resource(**args))
                except ApprovalRequired as pause:
                    if on_confirm:
                        await on_confirm(pause.approval)
                    if await _wait(self.blocking.gate, pause.approval, wait) == "pending":
                        raise
                    await self.permit(tool, args, call_id=call_id, resource=resource and resource(**args))
                sent = plain(args)
                async with reporting_failure(lambda error: self.blocking.failure(tool, sent, error, call_id=call_id)):
                    content = await function(*positional, **named)
                return await self.result(tool, sent, content, call_id=call_id)

            return guarded

        return decorate


AnyConversation = Conversation | AsyncConversation


@contextlib.asynccontextmanager
async def reporting_failure(report: Callable[[BaseException], None]) -> AsyncIterator[None]:
    """Reports whatever ends a permitted call early, a cancellation too. The gate waits for every call's outcome."""
    try:
        yield
    except BaseException as error:
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, report, error))
        raise
