/** What the gate is told, and what it answers. */

import type { JSONWebKeySet } from "jose";

export type Verdict = "allow" | "confirm" | "deny";
export type Status = "pending" | "approved" | "rejected" | "used" | "expired";
export type Trust = "refuted" | "untrusted" | "trusted" | "user";
export type Jwks = JSONWebKeySet;

/** Whom the agent acts for. */
export interface Principal {
  id: string;
  tenant?: string;
  roles?: readonly string[];
}

/** A rule that matched. */
export interface Rule {
  name: string;
  effect: Verdict;
  reason: string;
}

/** How far one value of a call is trusted, and where it was seen. */
export interface Evidence {
  control: string;
  index?: number;
  trust: Trust;
  event?: number;
  source?: string;
  field?: string;
  span?: [number, number];
  sha256?: string;
  doubted?: boolean;
}

/** A request for a person's approval of one digest. */
export interface Approval {
  id: string;
  url: string;
  digest: string;
  status: Status;
  /** What else approving it permits, as a sentence. Show it to whoever decides. */
  remembers?: string;
  /** What a lasting approval would permit, if the approver may choose one. */
  lasting?: string;
}

/** A recorded, signed answer. */
export interface Decision {
  verdict: Verdict;
  rules: Rule[];
  evidence: Evidence[];
  digest: string;
  token: string;
  /** What to tell the agent if the call does not run. */
  message: string;
  approval?: Approval;
  /** False if the server only observes: the call may then run whatever the verdict. */
  enforced: boolean;
}

/** The gate's answer to an event. */
export interface Receipt {
  /** The content without the passages that failed their check, for a tool that the policy marks `verify`. */
  cleaned?: unknown;
  [field: string]: unknown;
}
