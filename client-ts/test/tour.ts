/** Calls every method, and prints each request with its reply for pytest to hold to the schema. */

import assert from "node:assert/strict";

import { Deskhand, Exists, NotFound } from "../src/index.js";
import { eventually, refusal, text, unique } from "./server.js";

const client = new Deskhand({
  async fetch(url, init) {
    const response = await fetch(url, init);
    const isJson = response.headers.get("Content-Type") === "application/json";
    const reply: unknown = isJson ? await response.clone().json() : undefined;
    const request = `${init.method ?? ""} ${new URL(url).pathname}`;
    console.log(JSON.stringify({ request, status: response.status, reply }));
    return response;
  },
});
const name = unique("tour");
const workspace = await client.workspace(name);
const { files, container } = workspace;

async function each<T, K extends keyof T>(list: { toArray(): Promise<T[]> }, field: K) {
  return (await list.toArray()).map((one) => one[field]);
}

async function filesAndHistory() {
  assert.equal((await files.mkdir("d", { mode: 0o700 })).mode, "0700");
  await files.write("d/a", "one\n");
  await files.copy("d/a", "b");
  await files.move("b", "c");
  await refusal(files.move("c", "d/a", { overwrite: false }), Exists);
  assert.deepEqual(
    [...(await files.readMany("d", ["a", "no"]))].map(([, one]) => one.length),
    [4],
  );
  const { revision } = await files.touch("c", { mtime_ns: 0 });
  assert.equal((await files.changes({ since: revision - 1 })).paths?.[0]?.path, "/workspace/c");
  await files.symlink("l", "c");
  await files.chmod("c", 0o755);
  assert.equal((await files.stat("l", { follow: true })).mode, "0755");
  assert.equal((await files.unpack(files.export("d"), { path: "e" })).entries, 1);
  assert.deepEqual(await each(files.find(["a", "c"], { exclude: "e" }), "name"), ["c", "a"]);
  assert.deepEqual(await each(files.grep("ONE", { path: "c", ignore_case: true }), "line"), [1]);
  assert.equal((await files.encoding("c")).encoding, "UTF-8");
  await workspace.snapshots.create("s");
  const gone = await files.delete("c");
  assert.deepEqual(await each(workspace.diff({ to: "s", from: gone.revision }), "change"), [
    "added",
  ]);
  assert.match(await text(workspace.patch({ from: "s" })), /^-one$/m);
  await refusal(workspace.diff({ from: "t" }).toArray(), NotFound);
  await workspace.undo(gone.revision);
  assert.deepEqual(await each(workspace.revisions({ limit: 1 }), "undoes"), [gone.revision]);
  assert.equal((await workspace.restore(2)).changes.deleted, 3);
  assert.equal((await workspace.restore("s", { dry_run: true })).changes.added, 3);

  const fork = await (await workspace.fork(unique("f"), { snapshot: "s" })).rename(unique("r"));
  await fork.purge("l");
  await fork.files.deleteAll(["d", "e"]);
  assert.deepEqual(await each(fork.files.list(), "name"), ["c"]);
  await fork.delete();
  const deleted = (await client.workspaces.deleted().toArray()).find((w) => w.name === fork.name);
  const back = await client.workspaces.bringBack(deleted?.id ?? "", { name: unique("back") });
  assert.equal(await back.files.readText("c"), "one\n");
  assert.equal((await client.workspaces.list({ limit: 1 }).toArray()).length, 1);

  const other = await workspace.fork(unique("other"));
  await other.files.write("new", "");
  assert.deepEqual(await each(workspace.mergeDiff(other.name), "path"), ["/workspace/new"]);
  assert.equal((await workspace.merge(other.name)).changes.added, 1);
  await workspace.snapshots.delete("s");
  assert.deepEqual((await workspace.update({ labels: { a: "b" } })).labels, { a: "b" });

  assert.deepEqual(await client.templates.save(name, name), await client.templates.get(name));
  assert.ok((await each(client.templates.list(), "name")).includes(name));
  assert.ok(await (await client.workspace(unique("t"), { template: name })).files.exists("d/a"));
  assert.equal(await client.templates.log(name), "");
  await client.templates.delete(name);
}

async function executions() {
  const held = await workspace.start("tee x", { stdin: "hi", commit: "never" });
  const result = await held.wait();
  assert.equal(await text(held.output({ tail: 1 })), "i");
  assert.deepEqual(await each(held.diff({ held: true }), "path"), ["/workspace/x"]);
  assert.match(await text(held.patch()), /^\+hi$/m);
  assert.equal((await held.apply()).changes.added, 1);
  assert.equal((await workspace.undo(result)).changes.deleted, 1);
  await held.deleteOutput();
  assert.ok((await held.wait()).output_dropped);
  await held.purge();
  assert.deepEqual(await each(workspace.executions(), "purged"), [true]);
  assert.match((await workspace.git(["status"])).stderr, /not a git repository/);
  assert.ok((await client.backends()).some((backend) => backend.id === "shell"));
  assert.equal((await client.tools()).length, (await workspace.tools()).length);
  assert.equal((await workspace.callTool("ls", { path: "d" })).is_error, false);
}

async function live() {
  const server = await workspace.exec("python3 -m http.server 8000", { background: true });
  assert.equal(await eventually(async () => (await each(container.ports(), "port"))[0]), 8000);
  const preview = await workspace.previews.create(8000, { expires_in: 60 });
  assert.deepEqual(await workspace.previews.list().toArray(), [preview]);
  await workspace.previews.delete(preview.id);
  assert.equal((await workspace.execution(server.id).kill("SIGKILL")).status, "cancelled");

  const terminal = await workspace.start("read", { tty: { cols: 80, rows: 24 } });
  await terminal.resize({ cols: 30, rows: 9 });
  await terminal.send("\n");
  await terminal.wait();
  assert.match(await text(terminal.recording()), /"30x9"/);

  const cell = await workspace.exec("6 * 7", { kernel: "python" });
  assert.deepEqual(cell.results, [{ "text/plain": "42" }]);
  const kernel = (await container.processes().toArray()).find((one) => one.is_kernel);
  await container.kill(kernel?.pid ?? 0);

  await container.write("/tmp/a b", "x", { mode: 0o600 });
  assert.deepEqual(await container.read("/tmp/../tmp/a b"), Uint8Array.of(120));
  await container.delete("/tmp/a b");
  assert.equal((await container.sync()).revision, null);
  await container.stop();
  assert.equal((await container.state()).state, "stopped");
  await container.reset();
}

async function sharing() {
  const { artifacts, assets, mounts } = workspace;
  assert.equal((await artifacts.create("site")).remote, (await artifacts.get("site")).remote);
  await artifacts.revokeToken("site", (await artifacts.createToken("site")).id);
  assert.equal((await artifacts.tokens("site").toArray()).length, 1);
  assert.deepEqual(await each(artifacts.list(), "name"), ["site"]);
  await artifacts.delete("site");
  const asset = await assets.publish("d/a");
  assert.deepEqual(await each(assets.list(), "id"), [asset.id]);
  await assets.delete(asset.id);

  const source = await client.mountSources.create(name, { kind: "storage", location: name });
  assert.deepEqual(await client.mountSources.get(name), source);
  assert.ok((await each(client.mountSources.list(), "name")).includes(name));
  const { id } = await mounts.refresh((await mounts.create("m", name)).id);
  assert.deepEqual(await mounts.list().toArray(), [await mounts.get(id)]);
  await mounts.delete(id);
  await client.mountSources.delete(name);
}

async function team() {
  const { tokens, secrets, policies, audit } = client;
  const token = await tokens.create(name, { scopes: ["read"], workspace: name });
  assert.ok((await each(tokens.list(), "id")).includes(token.id));
  await tokens.revoke(token.id);
  await secrets.create(name, { value: "v", hosts: ["a.test"] });
  assert.deepEqual(await secrets.update(name, { header: "X-Key" }), await secrets.get(name));
  assert.ok((await each(secrets.list(), "name")).includes(name));
  await policies.create(name);
  const policy = await policies.update(name, { rules: [{ action: "allow", host: "a.test" }] });
  assert.deepEqual(await policies.get(name), policy);
  assert.ok((await each(policies.list(), "name")).includes(name));
  assert.ok((await policies.test(name, "https://a.test/")).allowed);
  await policies.delete(name);
  await secrets.delete(name);
  const filters = { action: "secret", since: new Date((await workspace.info()).created_at) };
  assert.deepEqual(await each(audit.list({ ...filters, limit: 1 }), "action"), ["secret.delete"]);
  assert.match(await text(audit.export({ ...filters, format: "csv" })), /secret\.delete/);
  assert.ok((await audit.verify()).ok);
  assert.ok((await client.team()).usage.storage_bytes);
}

for (const part of [filesAndHistory, executions, live, sharing, team]) await part();
