// In Code Mode the source is a script that calls tools, in whichever form a model writes it.
import * as link from "./link.js";
import { console } from "./process.js";
import { openCalls, trustedModule } from "./trusted.js";

const FENCED = /^\s*```\w*(\n[^]*)```\s*$/;
const IMPORTS = /^(?:(?:\s|\/\/.*\n)*import\b[^"'(]*(["'])[^"'\n]*\1;?)*/;
const AsyncFunction = (async () => {}).constructor;

function compiles(body) {
  try {
    return Boolean(new AsyncFunction(body));
  } catch {
    return false;
  }
}

/** Turns the script into a module. Each line keeps its number. */
function asModule(typed) {
  const source = typed.replace(/^\ufeff/, "").replace(FENCED, "$1");
  const [imports] = source.match(IMPORTS), body = source.slice(imports.length);
  const expression = body.trimEnd().replace(/;$/, "");
  if (compiles(`(${expression}\n)`)) {
    const called = 'return typeof $result === "function" ? $result() : $result';
    return `${imports};export default async () => { const $result = (${expression}\n); ${called} };`;
  }
  const isModule = !compiles(body) && /^\s*(import|export)\b/m.test(body);
  return isModule ? source : `${imports};export default async () => { ${body}\n};`;
}

/** Returns the request that the loader takes. */
export function enterCodeMode(request) {
  const message = "Code Mode has no files, network or packages of its own. Use the functions of codemode.";
  link.refuseAllBut(["begin", "poll"], message);
  globalThis.require = () => {
    throw new Error(message);
  };
  globalThis.codemode = trustedModule("codemode", request.trusted.codemode, request.value_bytes, "");
  return { ...request, source: asModule(request.source), trusted: {} };
}

/** Converts errors, maps and sets, which JSON would show as {}. */
export function jsonReplacer(_, value) {
  if (value instanceof Error) return { ...value, message: value.message };
  return value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value] : value;
}

export function warnOfOpenCalls() {
  if (openCalls()) console.error(`It returned with ${openCalls()} call(s) not awaited, so that work may be unfinished.`);
}
