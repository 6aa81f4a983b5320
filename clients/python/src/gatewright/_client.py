"""The blocking client. The async one and the adapters are built on it."""

import contextlib
import functools
import inspect
import json
import os
import secrets
import subprocess
import sys
import time
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar, cast
from urllib.parse import quote

import urllib3

from ._http import connections
from ._json import plain
from ._permit import verify_permit
from ._private import PrivateServer, StrPath
from ._recent import Recent
from ._types import Approval, ApprovalRequired, Decision, Denied, GateError, InvalidPermit, Principal, Status

P = ParamSpec("P")
R = TypeVar("R")

_MAX_POLL = 60.0
_NO_USER = (
    "Gatewright was asked about a call before this program reported the user's words. Unless they were reported "
    "elsewhere, it will ask about values that the user gave. Call `conversation.user(text)` first."
)


class Gate:
    """A gate: a private one for a policy file, or a server and one bearer token.

    `Gate("my.gate")` starts a private gate, which stops with this program. It keeps its record in the folder `state`,
    and `options` are passed to `gatewright serve`.

    `Gate(url, token)` uses a server. By default that is `$GATEWRIGHT_SERVER`, or else the local one, with the token in
    `$GATEWRIGHT_TOKEN_FILE`, or else `.gatewright/host.token`.
    """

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
        if url and not policy and "://" not in str(url):
            url, policy = None, url
        if policy and (url or token is not None):
            raise ValueError("give a policy, or else a server's address (with http:// or https://) and its token")
        self._private = PrivateServer(policy, state, options) if policy else None
        if self._private:
            url, token = self._private.url, self._private.token("host")
        self.url = url = str(url or os.environ.get("GATEWRIGHT_SERVER", "http://127.0.0.1:7411"))
        self.state = self._private.state if self._private else None
        """A private gate's folder, which holds its record and `approver.token`."""
        source = "`token`"
        if token is None:
            source = os.environ.get("GATEWRIGHT_TOKEN_FILE", ".gatewright/host.token")
            token = Path(source).read_text("utf-8-sig", errors="replace")
        token = token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ValueError(f"{source} must hold the token alone, on one line of ASCII or UTF-8")
        self._token, self._http = token, connections(url)
        self._timeout = timeout
        self._jwks: Mapping[str, Any] = {"keys": []}
        self._next_call_ids: Recent[tuple[str, str], str] = Recent()
        self._heard_user: Recent[str, bool] = Recent()
        self._has_warned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.clear()
        if self._private:
            self._private.stop()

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
        if parents:
            self._heard_user.put(opened["id"], True)
        return Conversation(self, opened["id"], principal)

    def authorize(self, principal: Principal, tool: str, args: Mapping[str, Any], **more: Any) -> Decision:
        """Decides a call. `more` may hold `conversation`, `call_id`, `resource` and `context`."""
        request = {"principal": principal, "tool": tool, "args": args, **more}
        answer = self.send("/v1/authorize", request)
        # Nobody can approve a request while its check runs. Asking again waits for the check.
        if (answer.get("approval") or {}).get("checking"):
            answer = self.send("/v1/authorize", request)
        return Decision.from_json(answer)

    def wait(self, approval: Approval, seconds: float = 0.0) -> Status:
        """Where `approval` stands, after waiting up to `seconds` for a person."""
        deadline = time.monotonic() + seconds
        while True:
            held = min(max(deadline - time.monotonic(), 0.0), _MAX_POLL)
            status: Status = self.send(f"/v1/approvals/{quote(approval.id, safe='')}?wait={held:.3f}", held=held)[
                "status"
            ]
            if status != "pending" or time.monotonic() >= deadline:
                return status

    def settle(self, approval: Approval, *, approve: bool, note: str | None = None, lasting: bool = False) -> None:
        """Approves or rejects. On a server, this needs an approver's token."""
        decision = "approve" if approve else "reject"
        ruling = {"digest": approval.digest, "decision": decision, "note": note, "lasting": lasting}
        token = self._private.token("approver") if self._private else None
        self.send(f"/v1/approvals/{quote(approval.id, safe='')}", ruling, token=token)

    def ask(self, approval: Approval) -> None:
        """An `on_confirm` that shows a private gate's request in the terminal, and asks.

        With no terminal, or on a server, it prints the address of the request's page.
        """
        if not (self._private and sys.stdin and sys.stdin.isatty()):
            sign_in = f" (sign in with the token in {self.state / 'approver.token'})" if self.state else ""
            print(f"Approve or reject at {approval.url}{sign_in}", approval.remembers or "", file=sys.stderr)
            return
        command = [self._private.binary, "approvals", "approve", "--state", str(self.state), "--", approval.id]
        environment = {name: value for name, value in os.environ.items() if name != "GATEWRIGHT_SERVER"}
        if subprocess.run(command, env=environment).returncode == 1 and self.wait(approval) == "pending":
            self.settle(approval, approve=False)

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

    def release(self, token: str) -> None:
        """Gives back the permit of a call that did not run, so that it counts towards no total."""
        self.send("/v1/permits/release", {"token": token})

    def send(self, path: str, body: object = None, *, held: float = 0.0, token: str | None = None) -> dict[str, Any]:
        """Posts `body` to `path`, or gets it if there is none."""
        content = None if body is None else json.dumps(plain(body)).encode()
        headers = {"Authorization": f"Bearer {token or self._token}", "Content-Type": "application/json"}
        method, url = "POST" if content else "GET", self.url.rstrip("/") + path
        try:
            response = self._http.urlopen(
                method, url, redirect=False, body=content, headers=headers, timeout=self._timeout + held
            )
            answer = response.json()
            if 200 <= response.status < 300:
                return dict(answer)
            raise GateError(answer["error"]["message"], response.status)
        except (urllib3.exceptions.HTTPError, ValueError, LookupError, TypeError) as error:
            raise GateError(f"no answer from the gate at {self.url}: {error!r}") from error


class Conversation:
    """One conversation. Report everything that the agent reads, before it reads it."""

    def __init__(self, gate: Gate, id: str, principal: Principal) -> None:
        self.gate, self.id, self.principal = gate, id, principal

    def event(self, event: Mapping[str, Any]) -> dict[str, Any]:
        """Reports any event, such as a `summary` or a `handoff`, and gives its receipt."""
        if event.get("type") == "user":
            self.gate._heard_user.put(self.id, True)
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

        try:
            sent = plain(content, opaque)
            receipt = self.event({"type": "result", "tool": tool, "args": args, "call_id": call_id, "content": sent})
        except (GateError, TypeError, RecursionError) as error:
            # The agent gets this error in place of the result, and the gate still waits for the call's outcome.
            if not isinstance(error, GateError) or error.status in (400, 413):
                with contextlib.suppress(GateError):
                    self.failure(tool, args, error, call_id=call_id)
            raise
        if unread:
            # An image could say anything, whichever tool returned it.
            self.quoted("")
        cleaned = receipt.get("cleaned", sent)
        return content if cleaned == sent else cast(R, cleaned)

    def failure(self, tool: str, args: Mapping[str, Any], error: object, *, call_id: str | None = None) -> None:
        """Reports a tool's error, which the agent may read too."""
        content = {"content": [{"type": "text", "text": str(error)}], "isError": True}
        self.event({"type": "result", "tool": tool, "args": args, "call_id": call_id, "content": content})

    def authorize(self, tool: str, args: Mapping[str, Any], **more: Any) -> Decision:
        """Decides a call. `more` may hold `call_id`, `resource` and `context`."""
        if not (self.gate._has_warned or self.gate._heard_user.get(self.id)):
            self.gate._has_warned = True
            warnings.warn(_NO_USER, stacklevel=2)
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
                args, call_id = arguments(signature, positional, named), secrets.token_hex(12)
                try:
                    self.permit(tool, args, call_id=call_id, resource=resource and resource(**args))
                except ApprovalRequired as pause:
                    if on_confirm:
                        on_confirm(pause.approval)
                    if self.gate.wait(pause.approval, wait) == "pending":
                        raise
                    self.permit(tool, args, call_id=call_id, resource=resource and resource(**args))
                sent = plain(args)
                try:
                    content = function(*positional, **named)
                except BaseException as error:
                    self.failure(tool, sent, error, call_id=call_id)
                    raise
                return self.result(tool, sent, content, call_id=call_id)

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
