import type { Approval, Decision } from "./types.js";

/** The gate gave no decision, so nothing may run. `status` is undefined if it could not be reached. */
export class GateError extends Error {
  override name = "GateError";

  constructor(
    message: string,
    readonly status?: number,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** The token does not permit this call. */
export class InvalidPermit extends GateError {
  override name = "InvalidPermit";
}

/** The gate decided that the call does not run. Its message is meant for the agent. */
export class Refused extends Error {
  override name = "Refused";

  constructor(readonly decision: Decision) {
    super(decision.message);
  }
}

/** The call is denied, by a rule or by a person. */
export class Denied extends Refused {
  override name = "Denied";
}

/** The call waits for a person. Once it is approved, make the same call again. */
export class ApprovalRequired extends Refused {
  override name = "ApprovalRequired";

  constructor(
    decision: Decision,
    readonly approval: Approval,
  ) {
    super(decision);
  }
}
