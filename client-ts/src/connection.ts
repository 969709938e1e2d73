/** One request and its reply, with what differs between the `fetch` of Node and that of Deno. */

import { type DeskhandError, error } from "./errors.js";
import { either } from "./streams.js";

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

/** Node's fetch gives up after this much silence. */
export const NODE_TIMEOUT_MS = 300_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

interface Dispatcher {
  dispatch(options: object, handler: object): boolean;
}

/**
 * Lifts Node's limit for one request. It still goes through the process's own dispatcher, which
 * may be a proxy's. Node has one of those for each form of handler. Deno ignores all this.
 */
const withoutTimeouts: Dispatcher = {
  dispatch(options, handler) {
    const key = Symbol.for(`undici.globalDispatcher.${"onConnect" in handler ? 1 : 2}`);
    const usual = Reflect.get(globalThis, key) as Dispatcher;
    return usual.dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler);
  },
};

function innermost(failure: unknown): unknown {
  if (failure instanceof AggregateError) return innermost(failure.errors[0]);
  return failure instanceof Error && failure.cause ? innermost(failure.cause) : failure;
}

/** Only these signs prove that no request left. Anything else may have reached the server. */
function neverConnected(failure: unknown): boolean {
  const { syscall, code, message } = Object(failure) as Record<string, string | undefined>;
  return (
    ["connect", "getaddrinfo"].includes(syscall ?? "") ||
    /^UND_ERR_CONNECT_TIMEOUT$|CERT|^UNABLE_TO_VERIFY|^ERR_SSL_WRONG_VERSION/.test(code ?? "") ||
    /client error \(Connect\)|^bad port$|port \d+ are blocked/.test(message ?? "")
  );
}

export class Connection {
  readonly #closer = new AbortController();
  readonly #signal: AbortSignal;

  /** `timeoutMs` limits each silence of the server, and not the time that the reader takes. */
  constructor(
    readonly server: string,
    readonly timeoutMs: number,
    readonly callerSignal?: AbortSignal,
  ) {
    this.#signal = either(this.#closer.signal, callerSignal);
  }

  send(fetch: Fetch, url: string, init: RequestInit): Promise<Response> {
    const patience = this.timeoutMs > NODE_TIMEOUT_MS ? { dispatcher: withoutTimeouts } : {};
    const all = { redirect: "manual", ...init, ...patience, signal: this.#signal };
    return this.#waitFor(() => fetch(url, all as RequestInit));
  }

  async *body(response: Response): AsyncGenerator<Uint8Array, void> {
    const reader = (response.body as ReadableStream<Uint8Array> | null)?.getReader();
    try {
      while (reader) {
        const { done, value } = await this.#waitFor(() => reader.read());
        if (done) return;
        yield value;
      }
    } finally {
      await reader?.cancel().catch(() => undefined);
    }
  }

  async #waitFor<T>(step: () => Promise<T>): Promise<T> {
    const giveUp = () => this.#closer.abort(new Error(`It was silent for ${this.timeoutMs} ms.`));
    const timer =
      this.timeoutMs > LONGEST_TIMER_MS ? undefined : setTimeout(giveUp, this.timeoutMs);
    try {
      this.#signal.throwIfAborted();
      return await step();
    } catch (failure) {
      this.callerSignal?.throwIfAborted();
      // Deno's own error names the permission that it lacks, and no retry will help.
      if (failure instanceof Error && failure.name === "NotCapable") throw failure;
      throw this.#unreachable(failure);
    } finally {
      clearTimeout(timer);
    }
  }

  #unreachable(cause: unknown): DeskhandError {
    const root = innermost(cause);
    const why = root instanceof Error ? root.message : String(root);
    return neverConnected(root)
      ? error("ECONNREFUSED", `No Deskhand answers at ${this.server}: ${why}`, { cause })
      : error("ECONNRESET", `The connection to ${this.server} broke: ${why}`, { cause });
  }
}
