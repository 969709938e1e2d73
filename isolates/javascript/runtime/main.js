// Waits for one execution, runs it, and says how it ended.
import { Buffer } from "node:buffer";
import { inspect } from "node:util";
import * as link from "./link.js";
import { installLoader } from "./loader.js";
import { finish, process, replaceGlobals, state } from "./process.js";

const { stringify } = JSON;
const OURS = /^\s+at .*\b(deskhand|ext|node|data):.*\n?/gm;
const NO_MEMORY = /Array buffer allocation failed|could not allocate memory/i;
// Exercises the paths that the first real import would otherwise have to compile.
const WARM_UP = 'import "node:fs/promises"; import "node:path"; export default 1;';

function report(text) {
  link.output(2, Buffer.from(`${text.trimEnd()}\n`));
}

function crash(error) {
  let text = "An error that cannot be shown.";
  try {
    const shown = error instanceof Error ? inspect(error) : `Uncaught ${inspect(error)}`;
    text = shown.replace(OURS, (line) => line.trimEnd().endsWith("{") ? "{\n" : "");
    text = text.replace(/^TypeError: (?=\w*Error: )/, ""); // Deno wraps what the loader throws.
  } finally {
    report(text);
    finish(1, error instanceof RangeError && NO_MEMORY.test(text) ? { code: "ENOMEM" } : {});
  }
}

function succeed(result, limit) {
  let value;
  try {
    value = Buffer.from(stringify(result) ?? "null");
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
  addEventListener("beforeunload", () => {
    if (!isLoaded()) report("The module waits for a promise that nothing can settle.");
    finish(isLoaded() ? process.exitCode ?? 0 : 13);
  });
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
    const module = await importMain(request);
    // With a result the execution is over. Without one it lasts, as in Node, until nothing is left to do.
    if (!("default" in module)) return void (isLoaded = true);
    const exported = module.default;
    succeed(await (typeof exported === "function" ? exported(request.input) : exported), request.value_bytes);
  } catch (error) {
    crash(error);
  }
}
