import assert from "node:assert/strict";
import * as fs from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { test } from "node:test";

import * as deskhand from "../src/index.js";
import { client, newWorkspace, refusal, text, unique } from "./server.js";

const workspace = await newWorkspace();
const { files } = workspace;

test("a workspace is made once, and keeps its settings", async () => {
  const name = unique("once");
  await Promise.all([1, 2, 3].map(() => client.workspace(name, { labels: { a: "first" } })));
  const again = await client.workspace(name, { labels: { a: "second" } });
  assert.deepEqual((await again.info()).labels, { a: "first" });

  const { token } = await client.tokens.create(unique("reader"), { scopes: ["read"] });
  const reader = new deskhand.Deskhand({ token });
  assert.equal((await reader.workspace(name)).name, name);
  const denied = await refusal(reader.workspace(unique("other")), deskhand.Denied);
  assert.match(denied.message, /no workspace.*It cannot be made.*manage/);
});

test("every kind of content is written", async () => {
  const bytes = new TextEncoder().encode("xhé!x").subarray(1, 5);
  const kinds = [
    "hé!",
    bytes,
    bytes.slice().buffer,
    new Blob([bytes]),
    new Blob([bytes]).stream(),
    Readable.from(["h", Buffer.from("é!")]),
  ];
  for (const [index, content] of kinds.entries()) {
    await files.write(`kinds/${index}`, content);
    assert.equal(await files.readText(`kinds/${index}`), "hé!");
  }
  assert.equal((await files.write("kinds/empty", "", { mode: 0o600 })).mode, "0600");
  assert.equal((await files.read("kinds/empty")).length, 0);
  const wrong = await refusal(files.write("kinds/no", { a: 1 } as never), deskhand.Invalid);
  assert.match(wrong.message, /not Object/);
});

test("a stream that fails throws its own error, and writes nothing", async () => {
  const failure = new Error("The disk is gone.");
  async function* pieces() {
    yield await Promise.resolve("half");
    throw failure;
  }
  await assert.rejects(files.write("half", pieces()), (thrown) => thrown === failure);
  assert.equal(await files.exists("half"), false);
});

test("any name survives a URL", async () => {
  const names = [
    "a b",
    "%2F",
    "?x=1#y",
    "a+b&c",
    "back\\slash",
    "line\nend",
    "💾",
    "\udcff",
    "...",
  ];
  for (const name of names) {
    assert.equal((await files.write(`names/${name}`, "x")).name, name);
    assert.equal((await files.stat(`/workspace/names/${name}`)).name, name);
  }
  const listed = await files.list("names").toArray();
  assert.deepEqual(listed.map((entry) => entry.name).sort(), names.sort());
  await refusal(files.read("\ud83d"), deskhand.Invalid);
});

test("dots never lead to another route", async () => {
  const other = await newWorkspace();
  await other.files.write("secret", "x");
  await files.write("dots/a", "here");
  assert.equal(await files.readText("dots/../dots/./a"), "here");
  await refusal(files.read(`../../${other.name}/files/secret`), deskhand.Denied);
  await refusal(files.delete(".."), deskhand.Denied);
  await refusal(files.read("/etc/passwd"), deskhand.Denied);
  await refusal(files.read("."), deskhand.IsADirectory);
  for (const name of ["..", ".", "", "a/b", undefined as never]) {
    await refusal(workspace.snapshots.delete(name), deskhand.Invalid);
  }
  assert.equal((await workspace.info()).name, workspace.name);
});

test("a read takes a range and a revision", async () => {
  const { revision } = await files.write("range", "0123456789");
  await files.write("range", "new");
  const part = (start: number, end?: number) =>
    text(files.stream("range", { revision, start, end }));
  assert.deepEqual(await Promise.all([part(2, 5), part(8), part(0, 1), part(4, 4), part(99)]), [
    "234",
    "89",
    "0",
    "",
    "",
  ]);
  await refusal(part(5, 2), deskhand.Invalid);
});

test("text is decoded as the server guesses", async () => {
  const sentence = "Le café coûte 3 € à l’hôtel, et la crème brûlée est très chère.";
  const legacy = sentence.replace("€", "\x80").replace("’", "\x92");
  await files.write("legacy", Buffer.from(legacy, "latin1"));
  await files.write("wide", Buffer.from(`\ufeff${sentence}`, "utf16le"));
  await files.write("marked", `\ufeff${sentence}`);
  for (const name of ["legacy", "wide", "marked"]) {
    assert.equal(await files.readText(name), sentence);
  }
  const wrong = await refusal(files.readText("legacy", { encoding: "utf-8" }), deskhand.Invalid);
  assert.match(wrong.message, /legacy cannot be read as utf-8/);
});

test("errors have a kind, a code and a path", async () => {
  const { hash } = await files.write("guarded", "one");
  const missing = await refusal(files.read("missing"), deskhand.FileNotFound);
  assert.deepEqual(
    [missing.name, missing.code, missing.status, missing.path],
    ["FileNotFound", "ENOENT", 404, "/workspace/missing"],
  );
  await refusal(files.write("guarded", "two", { overwrite: false }), deskhand.Exists);
  await files.write("guarded", "two", { if_match: hash ?? "" });
  await refusal(files.write("guarded", "three", { if_match: hash ?? "" }), deskhand.Conflict);
  await refusal(files.delete("guarded", { if_match: hash ?? "" }), deskhand.Conflict);
  await refusal(files.read("guarded/x"), deskhand.NotADirectory);
  const misspelt = files.write("guarded", "four", { ifMatch: hash } as never);
  assert.match((await refusal(misspelt, deskhand.Invalid)).message, /ifMatch/);
  assert.equal(await files.readText("guarded"), "two");
});

test("local files go up and come down whole", async () => {
  const folder = await fs.mkdtemp(join(tmpdir(), "deskhand-"));
  try {
    const [source, target] = [join(folder, "source"), join(folder, "target")];
    const content = Buffer.alloc(3_000_000, "0123456");
    await fs.writeFile(source, content);
    await fs.writeFile(target, "old", { mode: 0o700 });
    await files.upload(source, "large");
    await refusal(files.download("missing", target), deskhand.FileNotFound);
    assert.equal(await fs.readFile(target, "utf8"), "old");
    await files.download("large", target);
    assert.ok(content.equals(await fs.readFile(target)));
    assert.equal((await fs.stat(target)).mode & 0o777, 0o700);
    assert.deepEqual((await fs.readdir(folder)).sort(), ["source", "target"]);
    await assert.rejects(files.upload(join(folder, "none"), "none"), { code: "ENOENT" });
    await refusal(files.upload(source, "large", { overwrite: false }), deskhand.Exists);
  } finally {
    await fs.rm(folder, { recursive: true });
  }
});

test("a list follows its pages, and `limit` counts them all", async () => {
  await files.write("pages/\udcff/lines", "x\n".repeat(2100));
  const lines = async (limit?: number) =>
    (await files.grep("x", { path: "pages/\udcff", limit }).toArray()).map((match) => match.line);
  assert.deepEqual(
    await lines(),
    Array.from({ length: 2100 }, (_, index) => index + 1),
  );
  assert.deepEqual(
    [(await lines(1001)).length, await lines(2), await lines(0)],
    [1001, [1, 2], []],
  );
});
