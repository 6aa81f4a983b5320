/** Turns JavaScript values into the JSON that the gate reads. `JSON.stringify` alone drops or changes some of them. */

/** A call's arguments. Throws if the gate would see anything other than what the tool gets. */
export function argumentsAsJson(args: unknown): unknown {
  return convert(args, (value) => {
    const kind = typeof value === "number" ? String(value) : Object.prototype.toString.call(value).slice(8, -1);
    throw new TypeError(`the gate cannot judge ${kind}, which has no JSON form`);
  });
}

/** A tool's result, and whether it holds something that the gate cannot read, such as an image. */
export function resultAsJson(result: unknown): { json: unknown; opaque: boolean } {
  let opaque = false;
  const json = convert(result, (value) => {
    if (typeof value === "number" || typeof value === "bigint") return String(value);
    if (value instanceof Map || value instanceof Set) return [...value];
    if (isLazy(value))
      throw new TypeError("a stream or a promise cannot be reported before it is read; return an array");
    opaque = true;
    return value instanceof Uint8Array ? decode(value) : String(value);
  });
  return { json, opaque };
}

function convert(root: unknown, otherwise: (value: unknown) => unknown): unknown {
  const text = JSON.stringify(root, function (this: Record<string, unknown>, key, value: unknown) {
    // A Buffer's `toJSON` has already turned `value` into a list of numbers.
    const given = this[key] instanceof Uint8Array ? this[key] : value;
    return isJson(given) ? given : otherwise(given);
  });
  return JSON.parse(text ?? "null");
}

function isJson(value: unknown): boolean {
  if (typeof value === "number") return Number.isFinite(value);
  if (value == null || typeof value === "string" || typeof value === "boolean" || Array.isArray(value)) return true;
  return Object.prototype.toString.call(value) === "[object Object]" && !isLazy(value);
}

function isLazy(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  const { next, then } = value as Record<string, unknown>;
  return (
    Symbol.asyncIterator in value || value instanceof Response || [next, then].some((f) => typeof f === "function")
  );
}

/** Bytes as the agent could read them. An image or an archive has no text to report. */
function decode(bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return "";
  }
}
