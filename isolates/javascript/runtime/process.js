// `process` and `console` are built anew, so that they show nothing of the host.
import { Buffer } from "node:buffer";
import { Console } from "node:console";
import { EventEmitter } from "node:events";
import hostProcess from "node:process";
import { Readable, Writable } from "node:stream";
import { fetch } from "./fetch.js";
import * as link from "./link.js";

export const state = { cwd: "/workspace", stdin: Buffer.alloc(0), started: 0 };

function writable(fd) {
  const stream = new Writable({
    write(data, _, done) {
      link.output(fd, data);
      done();
    },
  });
  // Node's own write keeps a callback for each call until the event loop turns.
  stream.write = (data, encoding, done = encoding) => {
    link.output(fd, Buffer.from(data, typeof encoding === "string" ? encoding : "utf8"));
    if (typeof done === "function") queueMicrotask(done);
    return true;
  };
  return Object.assign(stream, { fd, isTTY: false });
}

export function takeStdin() {
  const data = state.stdin;
  state.stdin = Buffer.alloc(0);
  return data;
}

let isExiting = false;

export function finish(status, details) {
  if (!isExiting) {
    isExiting = true;
    process.exitCode = status;
    process.emit("exit", status);
  }
  link.exit(Number(process.exitCode) & 255, details);
}

export const process = Object.assign(new EventEmitter(), {
  env: {},
  argv: ["javascript"],
  platform: "linux",
  arch: "x64",
  pid: 1,
  version: hostProcess.version,
  versions: { node: hostProcess.versions.node },
  exitCode: undefined,
  stdin: Object.assign(
    new Readable({
      read() {
        const data = takeStdin();
        this.push(data.length ? data : null);
      },
    }),
    { fd: 0, isTTY: false },
  ),
  stdout: writable(1),
  stderr: writable(2),
  cwd: () => state.cwd,
  exit(status = process.exitCode ?? 0) {
    if (!Number.isInteger(Number(status))) throw new TypeError("An exit code must be an integer.");
    finish(status);
  },
  nextTick: hostProcess.nextTick,
  hrtime: hostProcess.hrtime,
  memoryUsage: Deno.memoryUsage,
  uptime: () => (performance.now() - state.started) / 1000,
  emitWarning: (warning) => console.error(`Warning: ${warning}`),
});

export const console = new Console({
  stdout: process.stdout,
  stderr: process.stderr,
  ignoreErrors: false,
  colorMode: false,
});

const NEEDED_BY_NODE = new Set(["_events", "_eventsCount", "_maxListeners", "_exiting", "versions"]);
const HOST_GLOBALS = [
  ..."Worker WebSocket WebSocketStream WebTransport EventSource BroadcastChannel".split(" "),
  ..."localStorage sessionStorage caches navigator location alert confirm prompt close".split(" "),
  "nodeBootstrap",
];

/** Deno's permissions are the barrier. This removes what they do not cover, or only with noise. */
export function replaceGlobals() {
  const { inspect, errors } = Deno;
  // Node's modules use the real one, and a changed prototype of theirs could get hold of it.
  for (const name of Object.getOwnPropertyNames(hostProcess)) {
    if (!NEEDED_BY_NODE.has(name)) Reflect.defineProperty(hostProcess, name, { value: process[name] });
  }
  Object.defineProperty(hostProcess, "emit", {
    value: (name, detail) => name === "warning" && (process.emitWarning(detail.message), true),
  });
  for (const name of HOST_GLOBALS) delete globalThis[name];
  const replacements = {
    Deno: Object.freeze({ inspect, errors, cwd: process.cwd, noColor: true }),
    fetch,
    process,
    console,
    Buffer,
  };
  for (const [name, value] of Object.entries(replacements)) {
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }
}
