/** An execution's state and the start of its output. */

import { DeskhandError } from "./errors.js";
import type { Schemas } from "./types.js";

type Fields = Schemas["ResultReply"];

export function toBase64(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) {
    text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  }
  return btoa(text);
}

/** Returns the bytes that output stands for, in an execution's `encoding`. */
export function outputBytes(data: string, encoding: string): Uint8Array {
  return encoding === "base64" ? fromBase64(data) : new TextEncoder().encode(data);
}

export function fromBase64(data: string): Uint8Array {
  const text = atob(data);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** A byte order mark in output is kept, as the server keeps it. */
export function outputDecoder(): InstanceType<typeof TextDecoder> {
  return new TextDecoder("utf-8", { ignoreBOM: true });
}

// This base gives the class the reply's fields, with their generated types.
const Reply = Object as unknown as new () => Fields;

/** It has the reply's fields. `stdout` and `stderr` are text even if it ran with `binary`. */
export class Result extends Reply {
  readonly #reply: Fields;

  constructor(reply: Fields) {
    super();
    Object.assign(this, reply);
    this.#reply = reply;
    if (reply.encoding === "base64") {
      this.stdout = outputDecoder().decode(this.stdout_bytes);
      this.stderr = outputDecoder().decode(this.stderr_bytes);
    }
  }

  /** They are exact if it ran with `binary`. */
  get stdout_bytes(): Uint8Array {
    return outputBytes(this.#reply.stdout, this.encoding);
  }

  get stderr_bytes(): Uint8Array {
    return outputBytes(this.#reply.stderr, this.encoding);
  }

  get ok(): boolean {
    return this.status === "completed";
  }

  get is_final(): boolean {
    return this.status !== "queued" && this.status !== "running";
  }

  /** Throws CommandFailed unless it is `ok`. */
  check(): this {
    if (!this.ok) throw new CommandFailed(this);
    return this;
  }
}

export class CommandFailed extends DeskhandError {
  constructor(readonly result: Result) {
    const { id, status, exit_code, error, stdout, stderr } = result;
    const why = error?.message ?? (stderr || stdout).slice(-2000).trim();
    const message = `Execution ${id}: ${status}, exit code ${exit_code ?? "none"}. ${why}`.trim();
    super({ code: "ECOMMAND", message });
  }
}
