/** The server that pytest has started, which DESKHAND_URL and DESKHAND_TOKEN lead to. */

import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";

import { Deskhand, type DeskhandError, type Output, type Workspace } from "../src/index.js";

export const client = new Deskhand();

/** Other tests share the server, so no name is used twice. */
export function unique(stem: string): string {
  return `${stem}-${crypto.randomUUID().slice(0, 8)}`;
}

export function newWorkspace(): Promise<Workspace> {
  return client.workspaces.create(unique("ts"));
}

export async function eventually<T>(probe: () => Promise<T | undefined | false>): Promise<T> {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline;) {
    const found = await probe();
    if (found) return found;
    await setTimeout(50);
  }
  throw new Error(`It never came true: ${probe.toString()}`);
}

export async function refusal<T extends DeskhandError>(
  call: Promise<unknown>,
  Kind: new (...parts: never[]) => T,
): Promise<T> {
  const thrown = await call.then(
    () => undefined,
    (problem: unknown) => problem,
  );
  assert.ok(thrown instanceof Kind, `Expected ${Kind.name}, and got ${String(thrown)}.`);
  return thrown;
}

export function text(stream: ReadableStream<Uint8Array>): Promise<string> {
  return new Response(stream).text();
}

export async function printed(output: AsyncIterable<Output>): Promise<string> {
  let all = "";
  for await (const piece of output) all += piece.text;
  return all;
}
