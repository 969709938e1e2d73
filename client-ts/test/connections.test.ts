import assert from "node:assert/strict";
import { createServer, type RequestListener } from "node:http";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { inspect } from "node:util";

import {
  type ClientOptions,
  Deskhand,
  DeskhandError,
  Invalid,
  Unauthenticated,
  Unavailable,
  Unreachable,
  type Workspace,
} from "../src/index.js";
import { client, eventually, newWorkspace, printed, refusal, unique } from "./server.js";
import { listening, Wire } from "./wire.js";

const workspace = await newWorkspace();
const SHELL = { backend: "shell" };

function through(options: ClientOptions): Workspace {
  return new Deskhand(options).workspaces.get(workspace.name);
}

function wired(name: string, body: (wire: Wire, shaky: Workspace, url: string) => Promise<void>) {
  test(name, async () => {
    const wire = new Wire();
    const url = await listening(wire.server);
    await body(wire, through({ url }), url).finally(() => wire.close());
  });
}

async function withStandIn(answer: RequestListener, body: (url: string) => Promise<void>) {
  const server = createServer(answer);
  await body(await listening(server)).finally(() => {
    server.closeAllConnections();
    server.close();
  });
}

test("bad settings are named, and the token is never shown", async () => {
  for (const url of ["localhost:8000", "ftp://a", "http://a?b", "http://me:secret@a"]) {
    assert.throws(() => new Deskhand({ url }), /^Invalid: The server's URL(?!.*secret)/);
  }
  assert.throws(() => new Deskhand({ token: "" }), /^Unauthenticated: .*Set DESKHAND_TOKEN/);
  assert.throws(() => new Deskhand({ token: "a\nb" }), Unauthenticated);
  assert.throws(() => new Deskhand({ apiKey: "a" } as never), /apiKey is none of/);
  assert.throws(() => new Deskhand({ timeout_ms: NaN }), Invalid);
  assert.equal(new Deskhand({ url: ` ${client.url}/api/v1/ ` }).url, client.url);
  const stranger = new Deskhand({ token: "dh_wrong" });
  const refused = await refusal(stranger.team(), Unauthenticated);
  assert.doesNotMatch(inspect([stranger, refused], { depth: 9, showHidden: true }), /dh_wrong/);
});

wired("a command whose reply is lost runs once", async (wire, shaky) => {
  wire.cuts = [0, 200];
  assert.ok((await shaky.exec("echo ran >> count", SHELL)).ok);
  assert.deepEqual([await workspace.files.readText("count"), wire.cuts], ["ran\n", []]);
});

wired("other changes are not sent again", async (wire, shaky) => {
  for (const change of [
    () => shaky.files.write("lost", "x"),
    () => shaky.callTool("exec", { command: "echo ran >> lost", ...SHELL }),
  ]) {
    wire.cuts = [0, 0];
    assert.equal((await refusal(change(), Unreachable)).code, "ECONNRESET");
    assert.deepEqual(wire.cuts, [0]);
  }
  assert.equal(await workspace.files.readText("lost"), "xran\n");
});

wired("a command that may be running is named, and not called unsent", async (wire, _, url) => {
  wire.cuts = [0];
  const closing: ClientOptions["fetch"] = (...request) =>
    fetch(...request).finally(() => wire.close());
  const lost = through({ url, retries: 1, fetch: closing }).exec("echo found", SHELL);
  const { code, details } = await refusal(lost, Unreachable);
  assert.equal(code, "ECONNRESET");
  assert.equal((await workspace.execution(details.execution ?? "").wait()).stdout, "found\n");
});

wired("even a stream is sent again if no connection was made", async (wire, _, url) => {
  wire.close();
  const down = await refusal(through({ url, retries: 0 }).files.write("late", "x"), Unreachable);
  assert.match(`${down.code} ${down.message}`, /^ECONNREFUSED No Deskhand answers at http/);
  const reviving: ClientOptions["fetch"] = (...request) =>
    fetch(...request).catch(async (problem: unknown) => {
      await listening(wire.server, Number(new URL(url).port));
      throw problem;
    });
  await through({ url, fetch: reviving }).files.write("late", new Blob(["whole"]).stream());
  assert.equal(await workspace.files.readText("late"), "whole");
});

wired("a download goes on in the version that it began", async (wire, shaky) => {
  const content = Buffer.alloc(2_000_000, "0123456");
  await workspace.files.write("large", content);
  wire.cuts = [500_000, 0, 500_000];
  const pieces = [];
  for await (const piece of shaky.files.stream("large")) {
    if (pieces.push(piece) === 1) await workspace.files.write("large", "changed");
  }
  assert.ok(content.equals(Buffer.concat(pieces)));
  assert.deepEqual(wire.cuts, []);
});

wired("output resumes with nothing lost or repeated", async (wire, shaky) => {
  const { id } = await workspace.start("seq 40000", SHELL);
  const { stdout } = await workspace.execution(id).wait();
  wire.cuts = [Infinity, 100_000, 0, 100_000];
  assert.equal(await printed(shaky.execution(id).stream()), stdout);
  assert.deepEqual([stdout.split("\n").length, wire.cuts], [40_001, []]);
});

test("a 429 is sent again after its Retry-After, but not with a long stream", async () => {
  const waits: number[] = [];
  const real = globalThis.setTimeout;
  const bodies: string[] = [];
  const busy: RequestListener = (request, reply) => {
    void text(request).then((body) => {
      if (bodies.push(body) === 2) reply.end('{"revision": 7}');
      else reply.writeHead(429, { "Retry-After": "23" }).end("Slow down");
    });
  };
  await withStandIn(busy, async (url) => {
    globalThis.setTimeout = ((then: () => void, ms: number, ...more: []) => {
      if (ms === 23_000) waits.push(ms);
      return real(then, ms === 23_000 ? 0 : ms, ...more);
    }) as typeof setTimeout;
    const { files } = through({ url });
    assert.equal((await files.write("a", Readable.from(["x", "y"]))).revision, 7);
    assert.deepEqual(bodies, ["xy", "xy"]);
    const large = [Buffer.alloc(2 << 20), Buffer.alloc(1)];
    const spent = await refusal(files.write("a", Readable.from(large)), Unavailable);
    assert.deepEqual([waits, bodies.length, spent.details.retry_after], [[23_000], 3, 23]);
  }).finally(() => (globalThis.setTimeout = real));
});

test("another server's answers are named, and redirects are not followed", async () => {
  const asked: string[] = [];
  const other: RequestListener = (request, reply) => {
    asked.push(request.url ?? "");
    if (request.url?.endsWith("/team")) reply.writeHead(307, { Location: "/elsewhere" });
    reply.end("<html>");
  };
  await withStandIn(other, async (url) => {
    const moved = await refusal(new Deskhand({ url }).team(), DeskhandError);
    assert.match(moved.message, /answered 307, with a redirect to \/elsewhere/);
    const lost = through({ url });
    for (const call of [() => lost.info(), () => lost.files.read("a"), lost.execution("a")]) {
      const problem = await refusal(
        typeof call === "function" ? call() : call.wait(),
        DeskhandError,
      );
      assert.equal(problem.code, "EPROTO");
    }
    assert.equal(asked.length, 4);
  });
});

test("silence times out, and an abort or a cancel ends a wait", async () => {
  let [open, closed] = [0, 0];
  const silent: RequestListener = (request, reply) => {
    if (!request.url?.includes("held")) return;
    open++;
    reply.on("close", () => closed++);
  };
  await withStandIn(silent, async (url) => {
    const quiet = await refusal(through({ url, timeout_ms: 50, retries: 0 }).info(), Unreachable);
    assert.match(quiet.message, /silent for 50 ms/);

    const [{ files }, controller] = [through({ url }), new AbortController()];
    const reader = files.stream("held").getReader();
    const [pending, read] = [reader.read(), files.read("held", { signal: controller.signal })];
    await eventually(() => Promise.resolve(open === 2));
    controller.abort(new Error("Enough."));
    await assert.rejects(read, /^Error: Enough/);
    await reader.cancel();
    assert.equal((await pending).done, true);
    await eventually(() => Promise.resolve(closed === 2));
  });
});

test("an abort ends the pause between tries", async () => {
  const controller = new AbortController();
  const busy = () => {
    setTimeout(() => controller.abort());
    return Promise.resolve(new Response("", { status: 503, headers: { "Retry-After": "30" } }));
  };
  const call = through({ fetch: busy, retries: 1 }).info({ signal: controller.signal });
  await assert.rejects(call, { name: "AbortError" });
});

test("an abort kills a command even if the kill overtakes it", async () => {
  const [id, controller] = [unique("late"), new AbortController()];
  let late: (() => Promise<Response>) | undefined;
  const delaying: ClientOptions["fetch"] = async (url, init) => {
    if (url.endsWith("/exec")) {
      late = () => fetch(url, { ...init, signal: null });
      controller.abort();
    }
    const reply = await fetch(url, init);
    if (reply.status === 404) await (await late?.())?.text();
    return reply;
  };
  const options = { ...SHELL, id, signal: controller.signal };
  await assert.rejects(through({ fetch: delaying }).start("sleep 99", options), {
    name: "AbortError",
  });
  assert.equal((await workspace.execution(id).result()).status, "cancelled");
});

test("a long call outlasts the limit of Node's fetch", { skip: "Deno" in globalThis }, async () => {
  const keys = [1, 2].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
  const key = keys.findLast((one) => one in globalThis) ?? "";
  const usual = Reflect.get(globalThis, key) as object;
  const Agent = usual.constructor as new (options: object) => object;
  Reflect.set(globalThis, key, new Agent({ headersTimeout: 1 }));
  let release: (() => void) | undefined;
  const slow: RequestListener = (request, reply) => {
    if (request.method === "POST") release = () => reply.end('{"text": "done"}');
  };
  await withStandIn(slow, async (url) => {
    const long = through({ url }).callTool("exec");
    await eventually(() => Promise.resolve(release));
    // This later request meets the limit, so the first has passed it.
    const short = await refusal(through({ url, retries: 0 }).info(), Unreachable);
    assert.match(short.message, /Headers Timeout/);
    release?.();
    assert.equal((await long).text, "done");
  }).finally(() => Reflect.set(globalThis, key, usual));
});
