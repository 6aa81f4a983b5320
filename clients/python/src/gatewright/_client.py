"""The blocking client. The async one and the adapters are built on it."""

import functools
import inspect
import json
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar, cast
from urllib.parse import quote

import httpx

from ._json import plain
from ._permit import digest, verify_permit
from ._types import Approval, ApprovalRequired, Decision, Denied, GateError, InvalidPermit, Principal, Status

P = ParamSpec("P")
R = TypeVar("R")

_LONGEST_POLL = 60.0


class Gate:
    """A Gatewright server, and one bearer token.

    By default it is `$GATEWRIGHT_SERVER`, or else the local one, with the token in `$GATEWRIGHT_TOKEN_FILE`, or else
    `.gatewright/host.token`.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, timeout: float = 120.0) -> None:
        url = url or os.environ.get("GATEWRIGHT_SERVER", "http://127.0.0.1:7411")
        source = "`token`"
        if token is None:
            source = os.environ.get("GATEWRIGHT_TOKEN_FILE", ".gatewright/host.token")
            token = Path(source).read_text("utf-8-sig", errors="replace")
        token = token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ValueError(f"{source} must hold the token alone, on one line of ASCII or UTF-8")
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        # Over plain HTTP, a proxy from the environment would see the token.
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout, trust_env=url.startswith("https:"))
        self._timeout = timeout
        self._jwks: Mapping[str, Any] = {"keys": []}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def conversation(
        self,
        principal: Principal | str,
        *,
        scope: Mapping[str, Any] | None = None,
        parents: Sequence[str] = (),
        key: str | None = None,
    ) -> "Conversation":
        """Opens a conversation, or joins the one that this principal opened with the same `key`."""
        principal = Principal(principal) if isinstance(principal, str) else principal
        opened = self.send(
            "/v1/conversations", {"principal": principal, "scope": scope, "parents": parents, "key": key}
        )
        return Conversation(self, opened["id"], principal)

    def authorize(self, principal: Principal, tool: str, args: Mapping[str, Any], **more: Any) -> Decision:
        """Decides a call. `more` may hold `conversation`, `call_id`, `resource` and `context`."""
        return Decision.from_json(
            self.send("/v1/authorize", {"principal": principal, "tool": tool, "args": args, **more})
        )

    def wait(self, approval: Approval, seconds: float = 0.0) -> Status:
        """Where `approval` stands, after waiting up to `seconds` for a person."""
        deadline = time.monotonic() + seconds
        while True:
            held = min(max(deadline - time.monotonic(), 0.0), _LONGEST_POLL)
            status: Status = self.send(f"/v1/approvals/{quote(approval.id, safe='')}?wait={held:.3f}", held=held)[
                "status"
            ]
            if status != "pending" or time.monotonic() >= deadline:
                return status

    def settle(self, approval: Approval, *, approve: bool, note: str | None = None) -> None:
        """Approves or rejects. This needs an approver's token."""
        ruling = {"digest": approval.digest, "decision": "approve" if approve else "reject", "note": note}
        self.send(f"/v1/approvals/{quote(approval.id, safe='')}", ruling)

    def jwks(self) -> Mapping[str, Any]:
        """The public keys, for `verify_permit`."""
        return self.send("/.well-known/jwks.json")

    def redeem(self, token: str, principal: Principal, tool: str, args: Mapping[str, Any]) -> None:
        """Verifies that `token` permits exactly this call, and uses it up."""
        try:
            verify_permit(token, self._jwks, principal, tool, args)
        except InvalidPermit:
            # The key may be new.
            self._jwks = self.jwks()
            verify_permit(token, self._jwks, principal, tool, args)
        self.send("/v1/permits/redeem", {"token": token})

    def send(self, path: str, body: object = None, *, held: float = 0.0) -> dict[str, Any]:
        """Posts `body` to `path`, or gets it if there is none."""
        content = None if body is None else json.dumps(plain(body))
        try:
            response = self._http.request(
                "POST" if content else "GET", path, content=content, timeout=self._timeout + held
            )
            answer = response.json()
            if response.is_success:
                return dict(answer)
            raise GateError(answer["error"]["message"], response.status_code)
        except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
            raise GateError(f"no answer from the gate at {self._http.base_url}: {error!r}") from error


class Conversation:
    """One conversation. Report everything that the agent reads, before it reads it."""

    def __init__(self, gate: Gate, id: str, principal: Principal) -> None:
        self.gate, self.id, self.principal = gate, id, principal

    def event(self, event: Mapping[str, Any]) -> dict[str, Any]:
        """Reports any event, such as a `summary` or a `handoff`, and gives its receipt."""
        return self.gate.send(f"/v1/conversations/{quote(self.id, safe='')}/events", event)

    def user(self, text: str) -> None:
        """Reports the user's own words."""
        self.event({"type": "user", "text": text})

    def system(self, text: str) -> None:
        """Reports the system prompt."""
        self.event({"type": "system", "text": text})

    def quoted(self, text: str) -> None:
        """Reports text that the user pasted, or that a machine wrote."""
        self.event({"type": "quoted", "text": text})

    def result(self, tool: str, args: Mapping[str, Any], content: R, *, call_id: str | None = None) -> R:
        """Reports what a tool returned, and gives what the agent may read.

        That is `content` itself, unless the gate removed passages from it: then it is the cleaned JSON.
        """
        unread: list[object] = []

        def opaque(value: object) -> str:
            if isinstance(value, Iterator | AsyncIterator | Awaitable):
                raise TypeError(f"a {type(value).__name__} cannot be reported before it is read; return a list")
            if not isinstance(value, float):
                unread.append(value)
            return _text(bytes(value)) if isinstance(value, bytes | bytearray | memoryview) else str(value)

        sent = plain(content, opaque)
        receipt = self.event({"type": "result", "tool": tool, "args": args, "call_id": call_id, "content": sent})
        if unread:
            # An image could say anything, whichever tool returned it.
            self.quoted("")
        cleaned = receipt.get("cleaned", sent)
        return content if cleaned == sent else cast(R, cleaned)

    def failure(self, tool: str, args: Mapping[str, Any], error: object, *, call_id: str | None = None) -> None:
        """Reports a tool's error, which the agent may read too."""
        self.result(tool, args, {"content": [{"type": "text", "text": str(error)}], "isError": True}, call_id=call_id)

    def authorize(self, tool: str, args: Mapping[str, Any], **more: Any) -> Decision:
        """Decides a call. `more` may hold `call_id`, `resource` and `context`."""
        return self.gate.authorize(self.principal, tool, args, conversation=self.id, **more)

    def permit(self, tool: str, args: Mapping[str, Any], **more: Any) -> Decision:
        """Returns only if this call may run now, its permit verified and used up. Raises `Refused` if not."""
        return self.use(self.authorize(tool, args, **more), tool, args)

    def use(self, decision: Decision, tool: str, args: Mapping[str, Any]) -> Decision:
        """`permit`, for a call that has just been decided."""
        if decision.verdict == "allow":
            self.gate.redeem(decision.token, self.principal, tool, args)
        elif decision.enforced:
            waits = decision.approval if decision.verdict == "confirm" else None
            raise ApprovalRequired(decision, waits) if waits else Denied(decision)
        return decision

    def call_id(self, framework_id: str | None, tool: str, args: Mapping[str, Any]) -> str | None:
        """A `call_id` under which a framework's call can be asked about again, and an edited one is a new call."""
        return f"{framework_id[-200:]}:{digest(self.principal, tool, args)[:16]}" if framework_id else None

    def guard(
        self,
        name: str | None = None,
        *,
        on_confirm: Callable[[Approval], object] | None = None,
        wait: float = 0.0,
        resource: Callable[..., Any] | None = None,
    ) -> Callable[[Callable[P, R]], Callable[P, R]]:
        """A decorator: the function runs only with a permit, and what it returns is reported.

        On a `confirm` it calls `on_confirm`, waits up to `wait` seconds, and asks again. `resource` gets the
        function's arguments by name and gives the tool's `resource`.
        """

        def decorate(function: Callable[P, R]) -> Callable[P, R]:
            if inspect.iscoroutinefunction(function):
                raise TypeError("guard an async function with an AsyncConversation")
            tool, signature = name or function.__name__, inspect.signature(function)

            @functools.wraps(function)
            def guarded(*positional: P.args, **named: P.kwargs) -> R:
                args = arguments(signature, positional, named)
                try:
                    self.permit(tool, args, resource=resource and resource(**args))
                except ApprovalRequired as pause:
                    if on_confirm:
                        on_confirm(pause.approval)
                    if self.gate.wait(pause.approval, wait) == "pending":
                        raise
                    self.permit(tool, args, resource=resource and resource(**args))
                sent = plain(args)
                try:
                    content = function(*positional, **named)
                except Exception as error:
                    self.failure(tool, sent, error)
                    raise
                return self.result(tool, sent, content)

            return guarded

        return decorate


def _text(data: bytes) -> str:
    """Bytes as the agent could read them. An image or an archive has no text to report."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return ""


def arguments(signature: inspect.Signature, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument that a function is about to get, by name, defaults included."""
    bound = signature.bind(*positional, **named)
    bound.apply_defaults()
    args: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        more = value if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value}
        if args.keys() & more.keys():
            raise TypeError("an argument is given both by position and by name")
        args.update(more)
    return args
