"""A client for Gatewright. It asks, reports and verifies; the server decides."""

from ._async import AsyncConversation, AsyncGate
from ._client import Conversation, Gate
from ._permit import digest, verify_permit
from ._types import Approval, ApprovalRequired, Decision, Denied, GateError, InvalidPermit, Principal, Refused, Rule

__all__ = [
    "Approval",
    "ApprovalRequired",
    "AsyncConversation",
    "AsyncGate",
    "Conversation",
    "Decision",
    "Denied",
    "Gate",
    "GateError",
    "InvalidPermit",
    "Principal",
    "Refused",
    "Rule",
    "digest",
    "verify_permit",
]
