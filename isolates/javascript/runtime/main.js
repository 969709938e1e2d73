// The runtime waits for one execution, runs it, and reports how it ended.
import { Buffer } from "node:buffer";
import { getActiveResourcesInfo } from "node:process";
import { setImmediate as turn } from "node:timers/promises";
import { inspect } from "node:util";
import { enterCodeMode, jsonReplacer, warnOfOpenCalls } from "./codemode.js";
import * as link from "./link.js";
import { installLoader } from "./loader.js";
import { finish, process, replaceGlobals, state } from "./process.js";

const { stringify } = JSON;
const { cpuUsage } = Deno;
const IDLE_MICROSECONDS = 3000, STALLED_TICKS = 6;
const RUNTIME_FRAMES = /^\s+at .*\b(deskhand|ext|node|data):.*\n?/gm;
const COMMON_JS = /^ReferenceError: (require|module|exports|__dirname|__filename) is not defined/;
const NO_MEMORY = /Array buffer allocation failed|could not allocate memory/i;
// Importing this compiles the code that the first real import would otherwise wait for.
const WARM_UP = 'import "node:fs/promises"; import "node:path"; export default 1;';

function report(text) {
  link.output(2, Buffer.from(`${text.trimEnd()}\n`));
}

function crash(error) {
  let text = "An error that cannot be shown.";
  try {
    const shown = error instanceof Error ? inspect(error) : `Uncaught ${inspect(error)}`;
    text = shown.replace(RUNTIME_FRAMES, (line) => line.trimEnd().endsWith("{") ? "{\n" : "");
    text = text.replace(/^TypeError: (?=\w*Error: )/, ""); // Deno wraps what the loader throws.
    if (COMMON_JS.test(text)) text += '\nThis runs as an ES module: use import and export, or "backend": "container".';
  } finally {
    report(text);
    finish(1, error instanceof RangeError && NO_MEMORY.test(text) ? { code: "ENOMEM" } : {});
  }
}

function succeed(result, limit, replacer) {
  let value;
  try {
    value = Buffer.from(stringify(result, replacer) ?? "null");
  } catch (error) {
    const message = `The result is not JSON: ${error?.message}`;
    report(message);
    finish(1, { code: "EINVAL", message });
  }
  finish(process.exitCode ?? 0, value.length > limit ? { code: "value_bytes" } : { value });
}

function listen(isLoaded) {
  const handle = (name, event, error) => {
    event.preventDefault();
    if (!process.emit(name, error) && !process.emit("uncaughtException", error)) crash(error);
  };
  addEventListener("error", (event) => handle("uncaughtException", event, event.error));
  addEventListener("unhandledrejection", (event) => handle("unhandledRejection", event, event.reason));
  addEventListener("beforeunload", () => isLoaded() ? finish(process.exitCode ?? 0) : giveUp());
}

function giveUp() {
  report("The module waits for a promise that nothing can settle.");
  finish(13);
}

/** With hooks, Deno does not notice a top-level await that is stuck. This looks for one: no timer is set and no work is done. */
function watchForStall() {
  let spent = 0, idleTicks = 0;
  const timer = setInterval(() => {
    const { user, system } = cpuUsage();
    const isIdle = user + system - spent < IDLE_MICROSECONDS && !getActiveResourcesInfo().length;
    [spent, idleTicks] = [user + system, isIdle ? idleTicks + 1 : 0];
    if (idleTicks >= STALLED_TICKS) giveUp();
  }, 250);
  timer.unref();
  return () => clearInterval(timer);
}

export async function main() {
  let isLoaded = false;
  replaceGlobals();
  const importMain = installLoader();
  await importMain({ source: WARM_UP, cwd: state.cwd }, "[warm-up]");
  listen(() => isLoaded);
  link.send({});

  const request = link.receive();
  Object.assign(state, { cwd: request.cwd, stdin: request.data, isReadOnly: request.read_only });
  state.started = performance.now();
  process.env = request.env;
  process.argv.push(`${request.cwd}/[source]`);
  try {
    const module = await importMain(request.code_mode ? enterCodeMode(request) : request).finally(watchForStall());
    // With a result the execution is over. Without one it lasts, as in Node, until nothing is left to do.
    if (!("default" in module)) return void (isLoaded = true);
    const exported = module.default;
    const result = await (typeof exported === "function" ? exported(request.input) : exported);
    await turn(); // A rejection that nobody handles shows only when the event loop turns.
    if (!request.code_mode) return succeed(result, request.value_bytes);
    if (result === undefined) return void (isLoaded = true); // A last line such as `main();` may have left work to do.
    warnOfOpenCalls();
    succeed(result, request.value_bytes, jsonReplacer);
  } catch (error) {
    crash(error);
  }
}
