// `fetch`, through the host and the gateway. Redirects are followed here, so each is judged afresh.
import { Buffer } from "node:buffer";
import * as link from "./link.js";

const MOST_AT_ONCE = 64, MOST_REDIRECTS = 20, LONGEST_PAUSE_MILLISECONDS = 10;
const REDIRECTS = [301, 302, 303, 307, 308], WITHOUT_BODY = [204, 205, 304];
const OF_THE_ORIGIN = ["authorization", "cookie", "proxy-authorization", "host"];
const OF_THE_BODY = ["content-encoding", "content-language", "content-location", "content-type"];
const DEFAULTS = { "accept": "*/*", "user-agent": "node", "accept-encoding": "gzip, deflate" };
const CODES = { unresolved: "ENOTFOUND", unreachable: "ECONNREFUSED", certificate: "CERT_UNTRUSTED" };
const DECODERS = { "gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate", "br": "brotli" };
const local = globalThis.fetch, { setTimeout } = globalThis;
const open = new Set();

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function failure(message, code) {
  return new TypeError(`fetch failed: ${message}`, { cause: Object.assign(new Error(message), { code }) });
}

/** One request and its reply. */
class Exchange {
  isUnread = false; // Its body waits for the program to take more.
  #number;
  #body;
  #wants = false;
  #signal;

  static async begin(url, method, headers, body, signal) {
    for (let stuck = 0; open.size >= MOST_AT_ONCE; await pause(5)) {
      signal.throwIfAborted();
      stuck = [...open].every((exchange) => exchange.isUnread) ? stuck + 1 : 0;
      if (stuck > 200) throw failure(`${MOST_AT_ONCE} replies are open and unread. Read or cancel some.`, "EMFILE");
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

  /** The next news: `head`, `data` and `done`, in any mix. */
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
        await pause(Math.min(idle, LONGEST_PAUSE_MILLISECONDS));
      }
    } catch (error) {
      this.end();
      throw error;
    }
    return { done: true, data: [] };
  }

  /** Small bodies are read ahead, so that one which nobody reads frees its place. */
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
        await pause(0); // Timers get their turn, however fast it comes.
        const news = await this.next();
        if (!isCancelled) take(controller, news);
      },
      cancel: () => (isCancelled = true, this.end()),
    };
    return new ReadableStream(source, new ByteLengthQueuingStrategy({ highWaterMark: link.PIECE_BYTES }));
  }
}

function located(response, url, redirected) {
  const clone = () => located(Response.prototype.clone.call(response), url, redirected);
  return Object.defineProperties(response, { url: { value: url }, redirected: { value: redirected }, clone: { value: clone } });
}

async function respond(exchange, news, method) {
  const { status, reason } = news.head, headers = new Headers(news.head.headers);
  const own = headers.get("deskhand-egress");
  // A denial is a reply like any other. The gateway's other trouble is a network error.
  if (own && status !== 403) {
    throw failure((await new Response(exchange.stream(news)).text()).trim(), CODES[own] ?? "ECONNRESET");
  }
  let body = null;
  if (method === "HEAD" || WITHOUT_BODY.includes(status) || status > 599) exchange.end();
  else body = exchange.stream(news);
  if (status > 599) throw failure(`The server gave the status ${status}.`, "EPROTO");
  const codings = (headers.get("content-encoding") ?? "").toLowerCase().split(/\s*,\s*/).reverse();
  if (body && !(news.done && !news.data.length) && codings.every((name) => Object.hasOwn(DECODERS, name))) {
    for (const name of codings) body = body.pipeThrough(new DecompressionStream(DECODERS[name]));
  }
  return new Response(body, { status, statusText: own ? "Forbidden" : reason, headers });
}

export async function fetch(input, init) {
  const request = new Request(input, init), headers = new Headers(request.headers);
  let url = new URL(request.url), { method } = request;
  if (url.protocol === "data:" || url.protocol === "blob:") return local(request);
  let body = request.body ? Buffer.from(await request.arrayBuffer()) : null;
  if (!body && ["POST", "PUT", "PATCH"].includes(method)) body = Buffer.alloc(0);
  if (headers.has("range") && !headers.has("accept-encoding")) headers.set("accept-encoding", "identity");
  for (const [name, value] of Object.entries(DEFAULTS)) if (!headers.has(name)) headers.set(name, value);

  for (let count = 0; count <= MOST_REDIRECTS; count++) {
    if (!["http:", "https:"].includes(url.protocol)) throw failure(`${url.protocol} URLs cannot be fetched.`, "EINVAL");
    if (url.username || url.password) throw failure("A URL may not hold credentials. Use a header.", "EINVAL");
    url.hash = "";
    const exchange = await Exchange.begin(url.href, method, headers, body, request.signal);
    const news = await exchange.next(), { status } = news.head;
    const location = news.head.headers.find(([name]) => name.toLowerCase() === "location")?.[1];
    if (!REDIRECTS.includes(status) || location === undefined || request.redirect === "manual") {
      return located(await respond(exchange, news, method), url.href, count > 0);
    }
    exchange.end();
    if (request.redirect === "error") throw failure("unexpected redirect");
    const following = URL.parse(Buffer.from(location, "latin1").toString(), url);
    if (!following) throw failure("A redirect leads to no valid URL.", "EINVAL");
    if (following.origin !== url.origin) OF_THE_ORIGIN.forEach((name) => headers.delete(name));
    if (status === 303 ? method !== "HEAD" : status < 303 && method === "POST") {
      [method, body] = ["GET", null];
      OF_THE_BODY.forEach((name) => headers.delete(name));
    }
    url = following;
  }
  throw failure("redirect count exceeded");
}
