/** Requests to one server. */

import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { GateError } from "./errors.js";

export class Connection {
  readonly #url: string;
  readonly #token: string;
  readonly #timeoutMs: number;
  readonly #transport: typeof http | typeof https;
  // An agent of its own takes no proxy from the environment, which would see the token.
  readonly #agent: http.Agent;

  constructor(url: string, token: string, timeoutMs: number) {
    this.#url = url.replace(/\/+$/, "");
    this.#token = token.trim();
    this.#timeoutMs = timeoutMs;
    if (!/^[\x20-\x7e]+$/.test(this.#token)) throw new GateError("the token must stand alone, on one line of ASCII");
    this.#transport = url.startsWith("https:") ? https : http;
    // The server closes an idle connection after 30 s, so none is kept for that long.
    this.#agent = new this.#transport.Agent({ keepAlive: true, timeout: 15_000 });
  }

  /** Posts `body` to `path`, or gets it if there is none. */
  async send<T>(path: string, body?: unknown, { heldMs = 0, token = this.#token } = {}): Promise<T> {
    const content = body === undefined ? undefined : JSON.stringify(body);
    const options = {
      method: content ? "POST" : "GET",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      agent: this.#agent,
      signal: AbortSignal.timeout(Math.ceil(this.#timeoutMs + heldMs)),
    };
    let refusal: GateError;
    try {
      const response = await new Promise<http.IncomingMessage>((answered, failed) => {
        this.#transport
          .request(this.#url + path, options, answered)
          .on("error", failed)
          .end(content);
      });
      const answer = JSON.parse(await text(response));
      if (response.statusCode === 200) return answer;
      refusal = new GateError(answer.error.message, response.statusCode);
    } catch (cause) {
      throw new GateError(`no answer from the gate at ${this.#url}: ${String(cause)}`, undefined, { cause });
    }
    throw refusal;
  }

  close(): void {
    this.#agent.destroy();
  }
}
