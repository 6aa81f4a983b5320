/** A client for Gatewright. It asks, reports and verifies; the gate decides. */

export { Conversation, type AskOptions, type GuardOptions } from "./conversation.js";
export { ApprovalRequired, Denied, GateError, InvalidPermit, Refused } from "./errors.js";
export { Gate, type ConversationOptions, type GateOptions } from "./gate.js";
export { digest, verifyPermit } from "./permit.js";
export type { Approval, Decision, Evidence, Jwks, Principal, Receipt, Rule, Status, Trust, Verdict } from "./types.js";
