/** An execution that may still be running. */

import { createParser, type EventSourceMessage } from "eventsource-parser";

import { error, Expired } from "./errors.js";
import { outputBytes, outputDecoder, Result, toBase64 } from "./results.js";
import type { ByteStream, List } from "./streams.js";
import { Resource, type Transport } from "./transport.js";
import type { Abortable, Committed, Difference, Limited, Options, Schemas } from "./types.js";
import { bytesOf } from "./uploads.js";
import { segment } from "./urls.js";

export interface Output {
  stream: "stdout" | "stderr";
  text: string;
  /** It is exact if the execution is `binary`. */
  data: Uint8Array;
  /** Pass it as `after` to go on from here. */
  position: number;
}

export interface StreamOptions extends Options<"exec_events_query"> {
  /** The output starts behind the piece that has this `position`. */
  after?: number | undefined;
}

export interface DiffFormat extends Limited {
  /** `text` decodes patches from each file's encoding, and `names` leaves them out. */
  format?: "json" | "text" | "names" | undefined;
}

export type Signal = "SIGTERM" | "SIGKILL" | "SIGINT" | "SIGHUP" | "SIGQUIT";

const SILENT_MS = 45_000; // The server sends something every 15 seconds.
const INPUT_BYTES = 1 << 20;

export class Execution extends Resource {
  #input: Promise<unknown> = Promise.resolve();
  readonly #encoding: string | undefined;

  constructor(
    http: Transport,
    workspaceRoute: string,
    readonly id: string,
    encoding?: string,
  ) {
    super(http, `${workspaceRoute}/executions/${segment(id)}`);
    this.#encoding = encoding;
  }

  /** Yields each event before the exit once, whatever happens to the connection. */
  async *#events({ after = 0, signal, ...query }: StreamOptions) {
    for (let failures = 0; ; failures++) {
      try {
        const headers = { "Last-Event-ID": String(after) };
        const call = { query, headers, signal, timeoutMs: SILENT_MS };
        const reply = await this.http.open("GET", `${this.route}/events`, call);
        const events: EventSourceMessage[] = [];
        const parser = createParser({ onEvent: (event) => events.push(event) });
        const decoder = new TextDecoder();
        for await (const piece of reply.body) {
          if (!reply.headers.get("Content-Type")?.startsWith("text/event-stream")) {
            throw this.http.unexpected(reply);
          }
          parser.feed(decoder.decode(piece, { stream: true }));
          // Half an event is no progress, but a keep-alive, which is a comment, is.
          if (events.length || piece[0] === ":".charCodeAt(0)) failures = 0;
          for (const { event, id, data } of events.splice(0)) {
            signal?.throwIfAborted();
            if (event === "exit") return;
            after = Number(id);
            yield { event, data, position: after };
          }
        }
        throw error("ECONNRESET", `The output of execution ${this.id} ended early.`);
      } catch (problem) {
        await this.http.backOff(problem, failures, signal);
      }
    }
  }

  /** Yields the output until it ends, also across dropped connections. */
  async *stream(options: StreamOptions = {}): AsyncGenerator<Output, void> {
    const encoding = this.#encoding ?? (await this.result({ signal: options.signal })).encoding;
    const decoders = { stdout: outputDecoder(), stderr: outputDecoder() };
    let position = options.after ?? 0;
    for await (const one of this.#events(options)) {
      const stream = one.event;
      if (stream !== "stdout" && stream !== "stderr") continue;
      const data = outputBytes((JSON.parse(one.data) as { data: string }).data, encoding);
      position = one.position;
      yield { stream, text: decoders[stream].decode(data, { stream: true }), data, position };
    }
    for (const stream of ["stdout", "stderr"] as const) {
      const text = decoders[stream].decode();
      if (text) yield { stream, text, data: new Uint8Array(), position };
    }
  }

  /** Returns the execution as it is now, without waiting. */
  async result(options?: Abortable): Promise<Result> {
    return new Result(await this.http.get(this.route, options));
  }

  /** Aborting the wait leaves the command running. */
  async wait({ signal }: Abortable = {}): Promise<Result> {
    try {
      // No output comes after this position, so the first step is the last.
      await this.#events({ after: Number.MAX_SAFE_INTEGER, signal }).next();
    } catch (problem) {
      if (!(problem instanceof Expired)) throw problem; // Its output was deleted, so it has ended.
    }
    return this.result({ signal });
  }

  /** Signals every process that it started, or with `jobs` those that it left, and waits. */
  async kill(
    name: Signal = "SIGTERM",
    { jobs, signal }: Abortable & { jobs?: boolean } = {},
  ): Promise<Result> {
    const call = { body: { signal: name, jobs }, signal, isRepeatable: true };
    const result = new Result(await this.http.json("POST", `${this.route}/kill`, call));
    return result.is_final ? result : this.wait({ signal });
  }

  /** Gives the exact bytes that have been kept of one stream so far. */
  output(options?: Options<"exec_output_query">): ByteStream {
    return this.http.download(`${this.route}/output`, options);
  }

  /**
   * Writes to the stdin of one that was started with `interactive` or `tty`. Calls on this object
   * arrive in their order, even if they are not awaited.
   */
  async send(
    data: string | Uint8Array,
    { close = false, ...options }: Options<"Input", "data" | "encoding"> = {},
  ): Promise<void> {
    const bytes = bytesOf(data);
    const pieces = [toBase64(bytes.subarray(0, INPUT_BYTES))];
    for (let at = INPUT_BYTES; at < bytes.length; at += INPUT_BYTES) {
      pieces.push(toBase64(bytes.subarray(at, at + INPUT_BYTES)));
    }
    await this.#inTurn(async () => {
      for (const [index, data] of pieces.entries()) {
        const fields = { data, encoding: "base64", close: close && index === pieces.length - 1 };
        await this.http.post(`${this.route}/stdin`, { ...options, ...fields });
      }
    });
  }

  async resize(size: Options<"Size">): Promise<void> {
    await this.#inTurn(() => this.http.post(`${this.route}/resize`, size, { isRepeatable: true }));
  }

  #inTurn(step: () => Promise<void>): Promise<void> {
    const done = this.#input.then(step);
    this.#input = done.catch(() => undefined);
    return done;
  }

  /** Gives a terminal's output with its timing, as an asciicast. */
  recording(options?: Abortable): ByteStream {
    return this.http.download(`${this.route}/recording`, options);
  }

  diff(options?: Options<"exec_diff_query", "format"> & DiffFormat): List<Difference> {
    return this.http.list(`${this.route}/diff`, options);
  }

  /** Gives a patch for `git apply`. */
  patch(options?: Options<"exec_diff_query", "format">): ByteStream {
    return this.http.download(`${this.route}/diff`, { ...options, format: "patch" });
  }

  undo(options?: Options<"ReplayOptions">): Promise<Committed> {
    return this.http.post(`${this.route}/undo`, options);
  }

  /** Commits changes that were held back. What it leaves out stays held. */
  apply(options?: Options<"ReplayOptions">): Promise<Committed> {
    return this.http.post(`${this.route}/apply`, options);
  }

  deleteOutput(options?: Abortable): Promise<void> {
    return this.http.delete(this.route, options);
  }

  /** Erases its source, its output and its held changes. */
  purge(options?: Abortable): Promise<void> {
    return this.http.post(`${this.route}/purge`, options);
  }
}

export interface ExecOptions extends Options<
  "Exec",
  "source" | "stdin" | "encoding" | "wait" | "wait_ms"
> {
  stdin?: string | Uint8Array | undefined;
  /** This keeps output that is not UTF-8. */
  binary?: boolean | undefined;
}

/** A request always has an id, by which the server knows a repeat and runs nothing. */
export function execRequest(source: string, { stdin, binary, id, ...options }: ExecOptions) {
  const isText = !binary && typeof (stdin ?? "") === "string";
  const input: Pick<Schemas["Exec"], "stdin" | "encoding"> = isText
    ? { stdin: stdin as string | undefined }
    : { stdin: toBase64(bytesOf(stdin ?? "")), encoding: "base64" };
  return { ...options, ...input, source, id: id ?? crypto.randomUUID().replaceAll("-", "") };
}
