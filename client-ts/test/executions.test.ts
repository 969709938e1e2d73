import assert from "node:assert/strict";
import { test } from "node:test";

import { type ClientOptions, CommandFailed, Deskhand, Invalid } from "../src/index.js";
import { eventually, newWorkspace, printed, refusal, unique } from "./server.js";

const workspace = await newWorkspace();
const CONTAINER = { backend: "container" };

test("a failure throws only from `check`", async () => {
  const result = await workspace.exec("echo out; echo why >&2; exit 3", CONTAINER);
  assert.deepEqual([result.ok, result.exit_code, result.stdout], [false, 3, "out\n"]);
  assert.throws(
    () => result.check(),
    (thrown) =>
      thrown instanceof CommandFailed &&
      thrown.result === result &&
      thrown.message.endsWith("failed, exit code 3. why"),
  );
  const misspelt = await refusal(workspace.exec("true", { timeout: 1 } as never), Invalid);
  assert.match(misspelt.message, /timeout: Unknown field.*timeout_ms/);
});

test("bytes stay exact, and a character may span two pieces", async () => {
  const stdin = Uint8Array.of(0xef, 0xbb, 0xbf, 0xff, 0);
  const result = await workspace.exec("cat", { stdin });
  assert.deepEqual([result.stdout_bytes, result.stdout], [stdin, "\ufeff\ufffd\0"]);

  const source = String.raw`printf 'a\303'; read; printf '\251\303'`;
  const execution = await workspace.start(source, { binary: true, interactive: true });
  let all = "";
  for await (const piece of execution.stream()) {
    all += piece.text;
    if (all === "a") await execution.send("\n");
  }
  assert.equal(all, "aé\ufffd");
});

test("output goes on from a position", async () => {
  const execution = await workspace.start("echo one; read; echo two >&2", { interactive: true });
  let after = 0;
  for await (const piece of execution.stream()) {
    after = piece.position;
    break;
  }
  await execution.send("\n");
  const rest = [];
  for await (const { stream, text } of execution.stream({ after })) rest.push([stream, text]);
  assert.deepEqual(rest, [["stderr", "two\n"]]);
});

test("exec follows a command that outlasts its first wait", async () => {
  const id = unique("long");
  const impatient: ClientOptions["fetch"] = async (url, init) => {
    if (url.endsWith("/exec")) assert.match(init.body as string, /"wait_ms":15000\b/);
    const body = typeof init.body === "string" && init.body.replace(/"wait_ms":\d+/, '"wait_ms":0');
    const reply = await fetch(url, body ? { ...init, body } : init);
    if (url.endsWith("/events")) await workspace.execution(id).send("late\n");
    return reply;
  };
  const same = new Deskhand({ fetch: impatient, timeout_ms: 30_000 }).workspaces.get(
    workspace.name,
  );
  assert.equal((await same.exec("head -1", { id, interactive: true })).stdout, "late\n");
});

test("an abort kills what exec began, but not what is only followed", async () => {
  const [id, controller] = [unique("aborted"), new AbortController()];
  const { signal } = controller;
  const followed = await workspace.start("cat", { interactive: true, signal });
  const waits = [
    workspace.exec("echo up; sleep 99", { id, signal }),
    followed.wait({ signal }),
    printed(followed.stream({ signal })),
  ].map((wait) => assert.rejects(wait, { name: "AbortError" }));
  await eventually(
    async () =>
      (
        await workspace
          .execution(id)
          .result()
          .catch(() => null)
      )?.stdout,
  );
  controller.abort();
  await Promise.all(waits);
  assert.equal((await workspace.execution(id).result()).status, "cancelled");
  await followed.send("", { close: true });
  assert.ok((await followed.wait()).ok);

  await assert.rejects(workspace.exec("touch never", { signal }), { name: "AbortError" });
  assert.notEqual((await workspace.executions({ limit: 1 }).toArray())[0]?.source, "touch never");
});

test("input keeps its order, at any size", async () => {
  const execution = await workspace.start("tr -s x", { interactive: true });
  const sent = ["a", "x".repeat(1_200_000), "b", "c", "d"].map((data) => execution.send(data));
  await Promise.all([...sent, execution.send("e", { close: true })]);
  assert.equal((await execution.wait()).stdout, "axbcde");
});

test("a terminal has a size, and Ctrl-C", async () => {
  const source = "read; stty size; exec sleep 99";
  const terminal = await workspace.start(source, { tty: { cols: 80, rows: 24 } });
  await terminal.resize({ cols: 30, rows: 9 });
  await terminal.send("\n");
  for await (const { text } of terminal.stream()) {
    if (text.includes("9 30")) await terminal.send("\x03");
  }
  assert.equal((await terminal.result()).exit_code, 130);
  await workspace.container.reset();
});
