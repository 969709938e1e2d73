/** The API over HTTP: settings, errors, retries and pages. */

import { Connection, type Fetch, NODE_TIMEOUT_MS } from "./connection.js";
import { type DeskhandError, type Details, error, errorFrom, Unavailable } from "./errors.js";
import { type ByteStream, byteStream, List, whole } from "./streams.js";
import type { Abortable, Limited } from "./types.js";
import { type Content, Upload } from "./uploads.js";
import { type Query, queryString } from "./urls.js";

export interface ClientOptions {
  /** The default is DESKHAND_URL, or else http://127.0.0.1:8000. */
  url?: string | undefined;
  /** The default is DESKHAND_TOKEN. */
  token?: string | undefined;
  /** A reply may keep silent for this long, by default five minutes. It limits no command. */
  timeout_ms?: number | undefined;
  /** The default of 7 takes about 15 seconds, which covers a restart of the server. */
  retries?: number | undefined;
  /** It is used in place of the global `fetch`. */
  fetch?: Fetch | undefined;
}

export interface Call extends Abortable {
  query?: Query | string;
  headers?: Record<string, string | undefined>;
  body?: object;
  upload?: Upload;
  timeoutMs?: number | undefined;
  /** The server knows a repeat, or a repeat does no harm. */
  isRepeatable?: boolean;
}

export interface Reply {
  status: number;
  headers: Headers;
  /** Read it, or the connection stays open. */
  body: AsyncGenerator<Uint8Array, void>;
}

/** This is for a request whose time the server limits. */
export const PATIENT = { timeoutMs: Infinity };

const DEFAULT_URL = "http://127.0.0.1:8000";
const NOTHING_DONE = ["ECONNREFUSED", "EAGAIN"];
const PROXY_CODES: Record<number, string> = {
  413: "E2BIG",
  429: "EAGAIN",
  502: "EUNAVAILABLE",
  503: "EUNAVAILABLE",
  504: "EUNAVAILABLE",
};

function environment(name: string): string | undefined {
  return (globalThis as Partial<typeof globalThis>).process?.env[name] || undefined;
}

function serverUrl(given: string): string {
  const url = URL.canParse(given) ? new URL(given) : undefined;
  if (url?.username || url?.password) {
    throw error("EINVAL", "The server's URL cannot hold a user or a password.");
  }
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash) {
    throw error("EINVAL", `The server's URL must be like ${DEFAULT_URL}, not ${given}.`);
  }
  return url.origin + url.pathname.replace(/\/+$/, "").replace(/\/api\/v1$/, "");
}

function parsed(bytes: Uint8Array): unknown {
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    return undefined;
  }
}

export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    // Node warns if many calls listen on the caller's one signal, so each gets its own.
    const own = AbortSignal.any(signal ? [signal] : []);
    const timer = setTimeout(() => {
      own.onabort = null;
      resolve();
    }, ms);
    own.onabort = () => {
      clearTimeout(timer);
      reject(own.reason as Error);
    };
  });
}

export class Transport {
  readonly url: string;
  readonly timeoutMs: number;
  readonly #token: string;
  readonly #retries: number;
  readonly #fetch: Fetch;

  constructor(options: ClientOptions) {
    if (typeof options !== "object") throw error("EINVAL", "Give options, such as { url, token }.");
    const { url, token, timeout_ms = NODE_TIMEOUT_MS, retries = 7, fetch, ...others } = options;
    const [unknown] = Object.keys(others);
    if (unknown) {
      throw error("EINVAL", `${unknown} is none of url, token, timeout_ms, retries and fetch.`);
    }
    if (!(timeout_ms > 0)) throw error("EINVAL", "timeout_ms must be above 0.");
    if (!(retries >= 0)) throw error("EINVAL", "retries must be 0 or more.");
    this.url = serverUrl(url || environment("DESKHAND_URL") || DEFAULT_URL);
    this.#token = (token ?? environment("DESKHAND_TOKEN") ?? "").trim();
    if (!this.#token) {
      const advice =
        "Set DESKHAND_TOKEN. On the server, `deskhand token create --name N` makes one.";
      throw error("EAUTH", `No token was given. ${advice}`);
    }
    if (/[^ -~]/.test(this.#token)) {
      throw error("EAUTH", "The token has characters that no token has.");
    }
    this.timeoutMs = timeout_ms;
    this.#retries = retries;
    this.#fetch = fetch ?? ((url, init) => globalThis.fetch(url, init));
  }

  /** Waits before another try. Throws if the problem will not pass, or has lasted too long. */
  async backOff(problem: unknown, failures: number, signal?: AbortSignal): Promise<void> {
    const mayPass = problem instanceof Unavailable && problem.code !== "ENOIMAGE";
    if (!mayPass || failures >= this.#retries) throw problem;
    const seconds = Math.min(0.1 * 2 ** failures, 5) * (1 + Math.random() / 2);
    await pause(1000 * Math.max(seconds, Math.min(problem.details.retry_after ?? 0, 30)), signal);
  }

  /** Returns the error for an answer from a proxy, or from some other server. */
  unexpected({ status, headers }: Reply): DeskhandError {
    const location = headers.get("Location");
    const what = location ? `a redirect to ${location}` : "something that is not Deskhand's API";
    const message = `${this.url} answered ${status}, with ${what}.`;
    return errorFrom({ code: PROXY_CODES[status] ?? "EPROTO", message }, status);
  }

  async #refusal(reply: Reply): Promise<DeskhandError> {
    const said = (parsed(await whole(reply.body)) as { error?: Details } | null)?.error;
    const isOurs = typeof said?.code === "string" && typeof said.message === "string";
    const problem = isOurs ? errorFrom(said, reply.status) : this.unexpected(reply);
    const wait = reply.headers.get("Retry-After") ?? "";
    if (/^\d+$/.test(wait)) problem.details.retry_after = Number(wait);
    return problem;
  }

  /** Sends a request once. */
  async open(method: string, route: string, call: Call): Promise<Reply> {
    const { query = "", body, upload, timeoutMs = this.timeoutMs } = call;
    const search = typeof query === "string" ? query : queryString(query);
    const headers = new Headers({ Authorization: `Bearer ${this.#token}` });
    for (const [name, value] of Object.entries(call.headers ?? {})) {
      if (value !== undefined) headers.set(name, value);
    }
    if (body) headers.set("Content-Type", "application/json");
    if (upload) headers.set("Content-Type", "application/octet-stream");
    const content = upload?.request() ?? (body && { body: JSON.stringify(body) });
    const url = `${this.url}/api/v1${route}${search && "?"}${search}`;
    const connection = new Connection(this.url, timeoutMs, call.signal);
    const response = await connection.send(this.#fetch, url, { method, headers, ...content });
    const reply = {
      status: response.status,
      headers: response.headers,
      body: connection.body(response),
    };
    if (!response.ok) throw await this.#refusal(reply);
    return reply;
  }

  /** A change is sent again only if the server cannot have made it, or knows a repeat. */
  async json<T>(method: string, route: string, call: Call): Promise<T> {
    let doubt: Unavailable | undefined;
    for (let failures = 0; ; failures++) {
      try {
        const reply = await this.open(method, route, call);
        const value = parsed(await whole(reply.body));
        if (reply.status !== 204 && !(value instanceof Object)) throw this.unexpected(reply);
        return value as T;
      } catch (problem) {
        if (call.upload?.failure) throw call.upload.failure.reason;
        if (!(problem instanceof Unavailable) || call.upload?.rewind() === false) throw problem;
        if (!NOTHING_DONE.includes(problem.code)) {
          if (method !== "GET" && !call.isRepeatable) throw problem;
          doubt = problem;
        }
        // ECONNREFUSED promises that nothing was done, which an earlier try may have made untrue.
        const isDoubtful = problem.code === "ECONNREFUSED" && method !== "GET";
        await this.backOff((isDoubtful && doubt) || problem, failures, call.signal);
      }
    }
  }

  get<T>(route: string, { signal, ...query }: Abortable & Fields = {}): Promise<T> {
    return this.json("GET", route, { query, signal });
  }

  post<T = undefined>(route: string, fields: Abortable & Fields = {}, call?: Call): Promise<T> {
    const { signal, ...body } = fields;
    return this.json("POST", route, { body, signal, ...call });
  }

  patch<T>(route: string, { signal, ...body }: Abortable & Fields): Promise<T> {
    return this.json("PATCH", route, { body, signal });
  }

  async delete(route: string, { signal, ...query }: Abortable & Fields = {}): Promise<void> {
    await this.json("DELETE", route, { query, signal });
  }

  async put<T>(route: string, content: Content, call: Call): Promise<T> {
    const upload = new Upload(content);
    try {
      // `fetch` shows no progress of an upload. The server ends one that has stalled.
      return await this.json("PUT", route, { ...(upload.isSmall ? {} : PATIENT), ...call, upload });
    } finally {
      upload.close();
    }
  }

  list<T>(route: string, options: Limited & Fields = {}): List<T> {
    return new List(() => this.pages<T>(route, options));
  }

  async *pages<T>(route: string, options: Limited & Fields): AsyncGenerator<T, void> {
    const { signal, limit, ...asked } = options;
    let query: Query | string = { ...asked, limit: Math.min(limit ?? 1000, 1000) };
    for (let left = limit ?? Infinity; left !== 0;) {
      const page: Page<T> = await this.json("GET", route, { query, signal });
      const results = page.results.slice(0, left);
      yield* results;
      if (!page.next) return;
      left -= results.length;
      // Only the link's query is used, since a proxy may have hidden the server's address.
      query = page.next.slice(page.next.indexOf("?") + 1);
    }
  }

  download(route: string, { signal, ...query }: Abortable & Fields = {}): ByteStream {
    return byteStream((signal) => this.pieces(route, query, signal), signal);
  }

  /** Yields a body in pieces. It tries again only until the first byte has come. */
  async *pieces(
    route: string,
    query: Query,
    signal: AbortSignal,
  ): AsyncGenerator<Uint8Array, void> {
    for (let failures = 0, hasBegun = false; ; failures++) {
      try {
        for await (const piece of (await this.open("GET", route, { query, signal })).body) {
          hasBegun = true;
          yield piece;
        }
        return;
      } catch (problem) {
        if (hasBegun) throw problem;
        await this.backOff(problem, failures, signal);
      }
    }
  }
}

// Each method's own signature gives the names and types of its fields.
// eslint-disable-next-line @typescript-eslint/no-explicit-any
type Fields = Record<string, any>;

interface Page<T> {
  results: T[];
  next: string | null;
}

/** A resource is a part of the API, at and below one route. */
export class Resource {
  constructor(
    protected readonly http: Transport,
    protected readonly route: string,
  ) {}
}
