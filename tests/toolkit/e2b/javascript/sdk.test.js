// E2B's JavaScript SDKs, against the server that the E2B_ variables name.

import assert from "node:assert/strict";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";

import { Sandbox } from "@e2b/code-interpreter";
import { CommandExitError, FileNotFoundError, TimeoutError } from "e2b";

const metadata = { run: `${crypto.randomUUID()} ü+&` };
const sandbox = await Sandbox.create({ metadata, envs: { A: "1" }, timeoutMs: 900_000 });
const { commands, files, pty } = sandbox;
after(() => sandbox.kill());

async function eventually(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 1200, `Still false: ${condition}`);
    await pause(50);
  }
}

// Not every resolver knows that names below localhost mean loopback.
function visit(host) {
  const asked = { host: "127.0.0.1", port: host.split(":")[1], headers: { host } };
  return new Promise((resolve, reject) => get(asked, (reply) => resolve(text(reply))).on("error", reject));
}

test("a sandbox is listed, described, connected to and given time", async () => {
  const listed = await Sandbox.list({ query: { metadata, state: ["running"] } }).nextItems();
  assert.deepEqual(listed.map((one) => one.sandboxId), [sandbox.sandboxId]);
  await (await Sandbox.connect(sandbox.sandboxId)).setTimeout(5_000_000);
  const info = await sandbox.getInfo();
  assert.deepEqual(info.metadata, metadata);
  assert.ok(info.endAt - Date.now() > 4_000_000);
  await assert.rejects(sandbox.getMetrics(), /does not have this part/);
  await assert.rejects(Sandbox.create({ allowInternetAccess: true }), /no network policy/);
});

test("commands run, fail and time out", async () => {
  const result = await commands.run("echo $PWD $A $B; echo e >&2", { envs: { B: "2" } });
  assert.deepEqual([result.stdout, result.stderr], ["/home/user 1 2\n", "e\n"]);
  await assert.rejects(commands.run("exit 3"), (e) => e instanceof CommandExitError && e.exitCode === 3);
  await assert.rejects(commands.run("sleep 999", { timeoutMs: 300 }), TimeoutError);
  await eventually(async () => (await commands.list()).length === 0);
});

test("a background command takes input, and is listed, reconnected and killed", async () => {
  const cat = await commands.run("cat", { background: true, stdin: true });
  await cat.disconnect();
  const again = await commands.connect(cat.pid);
  await commands.sendStdin(cat.pid, "typed");
  await commands.closeStdin(cat.pid);
  assert.equal((await again.wait()).stdout, "typed");

  await files.write("index.html", "served");
  const server = await commands.run("python3 -Sm http.server", { background: true, timeoutMs: 0 });
  await eventually(async () => (await visit(sandbox.getHost(8000))) === "served");
  assert.deepEqual((await commands.list()).map((one) => one.pid), [server.pid]);
  assert.deepEqual([await server.kill(), await commands.kill(server.pid)], [true, false]);
});

test("a terminal is typed at and resized", async () => {
  let seen = "";
  const onData = (data) => void (seen += Buffer.from(data));
  const terminal = await pty.create({ cols: 80, rows: 24, onData });
  await pty.resize(terminal.pid, { cols: 100, rows: 30 });
  await pty.sendInput(terminal.pid, Buffer.from("stty size\n"));
  await eventually(() => seen.includes("30 100"));
  assert.ok(await pty.kill(terminal.pid));
});

test("files are written, read, listed, renamed and removed", async () => {
  const names = ['dir/"ü"', "dir/back\\slash"];
  await files.write(names.map((path) => ({ path, data: path })));
  await files.write("dir/empty", "");
  await files.write("dir/zipped", new Blob([new Uint8Array([0, 255])]).stream(), { gzip: true });
  assert.deepEqual(await Promise.all(names.map((name) => files.read(name))), names);
  assert.equal(await files.read("dir/empty"), "");
  assert.deepEqual([...(await files.read("dir/zipped", { format: "bytes" }))], [0, 255]);
  assert.equal(await text(await files.read(names[0], { format: "stream" })), names[0]);

  assert.deepEqual([await files.makeDir("dir/in"), await files.makeDir("dir/in")], [true, false]);
  assert.equal((await files.rename("dir/zipped", "dir/in/moved")).path, "/home/user/dir/in/moved");
  assert.equal((await files.getInfo("dir/in/moved")).size, 2);
  assert.equal((await files.list("dir", { depth: 2 })).length, 5);
  await files.remove("dir");
  assert.equal(await files.exists("dir"), false);
  await assert.rejects(files.read("dir"), FileNotFoundError);
});

test("a watcher hears of an upload to a signed URL", async () => {
  const events = [];
  const watch = await files.watchDir("/home/user", (event) => void events.push(event));
  const body = new FormData();
  body.append("file", new Blob(["signed"]));
  await fetch(await sandbox.uploadUrl("up load"), { method: "POST", body });
  const url = await sandbox.downloadUrl("up load", { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(url)).text(), "signed");
  await eventually(() => events.some((one) => one.name === "up load" && one.type === "write"));
  await watch.stop();
});

test("cells run in contexts", async () => {
  const context = await sandbox.createCodeContext({ cwd: "/tmp" });
  const cell = await sandbox.runCode("import os; print('out'); os.getcwd()", { context });
  assert.deepEqual([cell.text, cell.logs.stdout.join(""), cell.executionCount], ["/tmp", "out\n", 1]);
  assert.equal((await sandbox.runCode("1 / 0", { context })).error.name, "ZeroDivisionError");
  await sandbox.restartCodeContext(context);
  await sandbox.removeCodeContext(context);
  assert.deepEqual((await sandbox.listCodeContexts()).map((one) => one.id), ["default"]);
});

test("a pause, a fork and a snapshot keep the files", async () => {
  const [fork] = await sandbox.fork();
  const { snapshotId } = await sandbox.createSnapshot();
  await assert.rejects(sandbox.pause({ keepMemory: true }), /neither memory nor processes/);
  assert.deepEqual([await sandbox.pause(), await sandbox.isRunning()], [true, false]);
  for (const copy of [await sandbox.connect(), fork, await Sandbox.create(snapshotId)]) {
    assert.equal(await copy.files.read("index.html"), "served");
    await copy.kill();
  }
  assert.ok(await Sandbox.deleteSnapshot(snapshotId));
  assert.equal(await sandbox.isRunning(), false);
});
