/** The body of a request that carries raw bytes. */

import { error } from "./errors.js";

type Pieces = AsyncIterable<Uint8Array | string>;
export type Content = string | Uint8Array | ArrayBuffer | Blob | ReadableStream | Pieces;

const SMALL_BYTES = 1 << 20;

export function bytesOf(data: unknown): Uint8Array {
  if (typeof data === "string") return new TextEncoder().encode(data);
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  if (ArrayBuffer.isView(data))
    return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  const kind = Object.prototype.toString.call(data).slice(8, -1);
  throw error("EINVAL", `Content must be text, bytes or a stream of them, not ${kind}.`);
}

export class Upload {
  /** The stream itself threw this, so the connection is not to blame. */
  failure: { reason: unknown } | undefined;
  readonly #content: Uint8Array | Blob | AsyncIterator<unknown>;
  /** A stream's start is kept, since `fetch` may read some of it even if it cannot connect. */
  #start: Promise<Uint8Array | undefined>[] | undefined = [];
  #bytesRead = 0;
  #attempt = 0;

  constructor(content: Content) {
    if (content instanceof Blob) this.#content = content;
    else if (Symbol.asyncIterator in Object(content)) {
      this.#content = (content as Pieces)[Symbol.asyncIterator]();
    } else this.#content = bytesOf(content);
  }

  /** Sending it takes no time to speak of, so a long silence means that something is wrong. */
  get isSmall(): boolean {
    return this.#content instanceof Uint8Array && this.#content.length <= SMALL_BYTES;
  }

  /** Returns the options of `fetch` for one attempt. */
  request(): RequestInit {
    const content = this.#content;
    if (content instanceof Uint8Array && this.isSmall) return { body: content };
    // Otherwise Node's fetch keeps a copy of all that it has sent, in case of a redirect.
    const once = { redirect: "error", window: null } as const;
    if (content instanceof Uint8Array || content instanceof Blob) return { body: content, ...once };
    const attempt = this.#attempt;
    let index = 0;
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
      if (attempt !== this.#attempt) throw new Error("This attempt has ended.");
      const piece = await (this.#start?.[index++] ?? this.#next(content));
      if (piece) controller.enqueue(piece);
      else controller.close();
    };
    return { body: new ReadableStream({ pull }, { highWaterMark: 0 }), duplex: "half", ...once };
  }

  #next(stream: AsyncIterator<unknown>): Promise<Uint8Array | undefined> {
    if (this.#bytesRead > SMALL_BYTES) this.#start = undefined;
    const read = async () => {
      const next = await stream.next();
      if (next.done) return undefined;
      const piece = new Uint8Array(bytesOf(next.value)); // The stream may reuse its buffer.
      this.#bytesRead += piece.length;
      return piece;
    };
    const piece = read().catch((reason: unknown) => {
      this.failure = { reason };
      throw reason;
    });
    this.#start?.push(piece);
    return piece;
  }

  /** Ends an attempt, and returns whether all of the content can be sent again. */
  rewind(): boolean {
    this.#attempt++;
    return this.#start !== undefined;
  }

  /** Lets go of a stream, without waiting for one that has stalled. */
  close(): void {
    if ("next" in this.#content) this.#content.return?.().catch(() => undefined);
  }
}
