"""What the gate is told, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Verdict = Literal["allow", "confirm", "deny"]
Status = Literal["pending", "approved", "rejected", "used", "expired"]


@dataclass(frozen=True)
class Principal:
    """Whom the agent acts for."""

    id: str
    tenant: str = "default"
    roles: Sequence[str] = ()


@dataclass(frozen=True)
class Rule:
    """A rule that matched."""

    name: str
    effect: Verdict
    reason: str


@dataclass(frozen=True)
class Approval:
    """A request for a person's approval of one digest."""

    id: str
    url: str
    digest: str
    status: Status
    remembers: str | None = None
    """What else approving it permits, as a sentence. Show it to whoever decides."""
    lasting: str | None = None
    """What a lasting approval would permit, if the approver may choose one."""


@dataclass(frozen=True)
class Decision:
    """A recorded, signed answer."""

    verdict: Verdict
    rules: Sequence[Rule]
    evidence: Sequence[Mapping[str, Any]]
    digest: str
    token: str
    message: str
    """What to tell the agent if the call does not run."""
    approval: Approval | None
    enforced: bool
    """False if the server only observes: the call may then run whatever the verdict."""

    @classmethod
    def from_json(cls, answer: Mapping[str, Any]) -> "Decision":
        approval = None
        if asked := answer.get("approval"):
            covers = asked.get("remembers"), asked.get("lasting")
            approval = Approval(asked["id"], asked["url"], answer["digest"], asked["status"], *covers)
        return cls(
            verdict=answer["verdict"],
            rules=[Rule(rule["name"], rule["effect"], rule["reason"]) for rule in answer["rules"]],
            evidence=answer["evidence"],
            digest=answer["digest"],
            token=answer["token"],
            message=answer.get("message", ""),
            approval=approval,
            enforced=answer.get("enforced") is not False,
        )


class GateError(Exception):
    """The gate gave no decision, so nothing may run. `status` is None if it could not be reached."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class InvalidPermit(GateError):
    """The token does not permit this call."""


class Refused(Exception):
    """The gate decided that the call does not run. Its text is meant for the agent."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision.message)
        self.decision = decision


class Denied(Refused):
    """The call is denied, by a rule or by a person."""


class ApprovalRequired(Refused):
    """The call waits for a person. Once it is approved, make the same call again."""

    def __init__(self, decision: Decision, approval: Approval) -> None:
        super().__init__(decision)
        self.approval = approval
