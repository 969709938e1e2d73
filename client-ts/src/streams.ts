/** Bytes and lists that arrive in pieces. */

/** It is a web stream, which also works in `for await`. */
export type ByteStream = ReadableStream<Uint8Array> & AsyncIterable<Uint8Array>;

/** Sends nothing until it is read. Cancelling it aborts the signal that `open` was given. */
export function byteStream(
  open: (signal: AbortSignal) => AsyncGenerator<Uint8Array, void>,
  signal?: AbortSignal,
): ByteStream {
  const cancelled = new AbortController();
  const pieces = open(either(cancelled.signal, signal));
  return new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const { done, value } = await pieces.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      async cancel() {
        cancelled.abort();
        await pieces.return();
      },
    },
    { highWaterMark: 0 },
  );
}

export function either(own: AbortSignal, other?: AbortSignal): AbortSignal {
  return other ? AbortSignal.any([own, other]) : own;
}

export async function whole(stream: AsyncIterable<Uint8Array>): Promise<Uint8Array<ArrayBuffer>> {
  const pieces = await new List(() => stream).toArray();
  const bytes = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  let at = 0;
  for (const piece of pieces) {
    bytes.set(piece, at);
    at += piece.length;
  }
  return bytes;
}

/** A list fetches its pages as `for await` needs them, and anew for each loop. */
export class List<T> implements AsyncIterable<T> {
  readonly #open: () => AsyncIterable<T>;

  constructor(open: () => AsyncIterable<T>) {
    this.#open = open;
  }

  [Symbol.asyncIterator](): AsyncIterator<T> {
    return this.#open()[Symbol.asyncIterator]();
  }

  async toArray(): Promise<T[]> {
    const all = [];
    for await (const one of this) all.push(one);
    return all;
  }
}
