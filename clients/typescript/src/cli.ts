#!/usr/bin/env node
/** The `gatewright` command: runs this platform's binary, and passes on signals and its exit status. */

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { findBinary } from "./binary.js";

function fail(error: unknown): never {
  console.error(`error: ${error instanceof Error ? error.message : String(error)}`);
  // An agent's hook blocks only on this status.
  process.exit(2);
}

try {
  const child = spawn(findBinary(), process.argv.slice(2), { stdio: "inherit" });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
  child.on("error", fail);
  child.on("exit", (code, signal) => process.exit(code ?? 128 + (signal ? constants.signals[signal] : 0)));
} catch (error) {
  fail(error);
}
