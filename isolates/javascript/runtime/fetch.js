// This `fetch` goes through the host and the gateway. It follows redirects itself, so the gateway judges each one.
import { Buffer } from "node:buffer";
import * as link from "./link.js";

const MAX_CONCURRENT = 64, MAX_REDIRECTS = 20, MAX_PAUSE_MILLISECONDS = 10;
const REDIRECTS = [301, 302, 303, 307, 308], WITHOUT_BODY = [204, 205, 304];
const ORIGIN_HEADERS = ["authorization", "cookie", "proxy-authorization", "host"];
const BODY_HEADERS = ["content-encoding", "content-language", "content-location", "content-type"];
const DEFAULTS = { "accept": "*/*", "user-agent": "node", "accept-encoding": "gzip, deflate" };
const CODES = { unresolved: "ENOTFOUND", unreachable: "ECONNREFUSED", certificate: "CERT_UNTRUSTED" };
const DECODERS = { "gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate", "br": "brotli" };
const nativeFetch = globalThis.fetch, { setTimeout } = globalThis;
const open = new Set();

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function failure(message, code) {
  return new TypeError(`fetch failed: ${message}`, { cause: Object.assign(new Error(message), { code }) });
}

/** An exchange is one request and its reply. */
class Exchange {
  isUnread = false; // Its body waits for the program to take more.
  #number;
  #body;
  #wants = false;
  #signal;

  static async begin(url, method, headers, body, signal) {
    for (let stuck = 0; open.size >= MAX_CONCURRENT; await pause(5)) {
      signal.throwIfAborted();
      stuck = [...open].every((exchange) => exchange.isUnread) ? stuck + 1 : 0;
      if (stuck > 200) throw failure(`${MAX_CONCURRENT} replies are open and unread. Read or cancel some.`, "EMFILE");
    }
    signal.throwIfAborted();
    const reply = link.ask("http_begin", [method, url, [...headers].flat(), body?.length ?? -1]);
    if (reply.code) throw failure(reply.message, reply.code);
    return new Exchange(reply.value, body, signal);
  }

  constructor(number, body, signal) {
    [this.#number, this.#body, this.#signal] = [number, body, signal];
    open.add(this);
  }

  end() {
    if (open.delete(this)) link.ask("http_end", [this.#number]);
  }

  /** Returns the next update, which has any mix of `head`, `data` and `done`. */
  async next() {
    try {
      for (let idle = 0; open.has(this); idle++) {
        this.#signal.throwIfAborted();
        const piece = this.#wants ? this.#body.subarray(0, link.PIECE_BYTES) : undefined;
        if (piece) [this.#body, idle] = [this.#body.subarray(piece.length), 0];
        const { value, data, code, message } = link.ask("http_poll", [this.#number, 1], piece);
        if (code) throw failure(message, code);
        this.#wants = value.wants;
        if (value.done) this.end();
        if (value.head || value.done || data.length) return { ...value, data: new Uint8Array(data) };
        await pause(Math.min(idle, MAX_PAUSE_MILLISECONDS));
      }
    } catch (error) {
      this.end();
      throw error;
    }
    return { done: true, data: [] };
  }

  /** Small bodies are read ahead, so that one which nobody reads frees its slot. */
  stream(first) {
    const take = (controller, { data, done }) => {
      if (data.length) controller.enqueue(data);
      if (done) controller.close();
      this.isUnread = true;
    };
    let isCancelled = false;
    const source = {
      start: (controller) => {
        take(controller, first);
        this.#signal.addEventListener("abort", () => (this.end(), controller.error(this.#signal.reason)));
      },
      pull: async (controller) => {
        this.isUnread = false;
        await pause(0); // This lets timers run, however fast the body arrives.
        const update = await this.next();
        if (!isCancelled) take(controller, update);
      },
      cancel: () => (isCancelled = true, this.end()),
    };
    return new ReadableStream(source, new ByteLengthQueuingStrategy({ highWaterMark: link.PIECE_BYTES }));
  }
}

function withUrl(response, url, redirected) {
  const clone = () => withUrl(Response.prototype.clone.call(response), url, redirected);
  return Object.defineProperties(response, { url: { value: url }, redirected: { value: redirected }, clone: { value: clone } });
}

async function respond(exchange, update, method) {
  const { status, reason } = update.head, headers = new Headers(update.head.headers);
  const own = headers.get("deskhand-egress");
  // A denial is a reply like any other. Any other failure of the gateway is a network error.
  if (own && status !== 403) {
    throw failure((await new Response(exchange.stream(update)).text()).trim(), CODES[own] ?? "ECONNRESET");
  }
  let body = null;
  if (method === "HEAD" || WITHOUT_BODY.includes(status) || status > 599) exchange.end();
  else body = exchange.stream(update);
  if (status > 599) throw failure(`The server gave the status ${status}.`, "EPROTO");
  const codings = (headers.get("content-encoding") ?? "").toLowerCase().split(/\s*,\s*/).reverse();
  if (body && !(update.done && !update.data.length) && codings.every((name) => Object.hasOwn(DECODERS, name))) {
    for (const name of codings) body = body.pipeThrough(new DecompressionStream(DECODERS[name]));
  }
  return new Response(body, { status, statusText: own ? "Forbidden" : reason, headers });
}

export async function fetch(input, init) {
  const request = new Request(input, init), headers = new Headers(request.headers);
  let url = new URL(request.url), { method } = request;
  if (url.protocol === "data:" || url.protocol === "blob:") return nativeFetch(request);
  let body = request.body ? Buffer.from(await request.arrayBuffer()) : null;
  if (!body && ["POST", "PUT", "PATCH"].includes(method)) body = Buffer.alloc(0);
  if (headers.has("range") && !headers.has("accept-encoding")) headers.set("accept-encoding", "identity");
  for (const [name, value] of Object.entries(DEFAULTS)) if (!headers.has(name)) headers.set(name, value);

  for (let count = 0; count <= MAX_REDIRECTS; count++) {
    if (!["http:", "https:"].includes(url.protocol)) throw failure(`${url.protocol} URLs cannot be fetched.`, "EINVAL");
    if (url.username || url.password) throw failure("A URL may not hold credentials. Use a header.", "EINVAL");
    url.hash = "";
    const exchange = await Exchange.begin(url.href, method, headers, body, request.signal);
    const update = await exchange.next(), { status } = update.head;
    const location = update.head.headers.find(([name]) => name.toLowerCase() === "location")?.[1];
    if (!REDIRECTS.includes(status) || location === undefined || request.redirect === "manual") {
      return withUrl(await respond(exchange, update, method), url.href, count > 0);
    }
    exchange.end();
    if (request.redirect === "error") throw failure("unexpected redirect");
    const following = URL.parse(Buffer.from(location, "latin1").toString(), url);
    if (!following) throw failure("A redirect leads to no valid URL.", "EINVAL");
    if (following.origin !== url.origin) ORIGIN_HEADERS.forEach((name) => headers.delete(name));
    if (status === 303 ? method !== "HEAD" : status < 303 && method === "POST") {
      [method, body] = ["GET", null];
      BODY_HEADERS.forEach((name) => headers.delete(name));
    }
    url = following;
  }
  throw failure("redirect count exceeded");
}
