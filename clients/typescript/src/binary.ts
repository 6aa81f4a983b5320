import { createRequire } from "node:module";
import { GateError } from "./errors.js";

/** `$GATEWRIGHT_BINARY`, or else the program in the package that npm installed for this platform. */
export function findBinary(): string {
  if (process.env.GATEWRIGHT_BINARY) return process.env.GATEWRIGHT_BINARY;
  const name = `gatewright-${process.platform}-${process.arch}`;
  try {
    return createRequire(import.meta.url).resolve(`${name}/gatewright${process.platform === "win32" ? ".exe" : ""}`);
  } catch (cause) {
    const remedy = "install with optional dependencies, or set GATEWRIGHT_BINARY to the program";
    throw new GateError(`the package ${name} is not installed; ${remedy}`, undefined, { cause });
  }
}
