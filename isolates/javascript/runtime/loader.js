// Every import of agent code comes through here. Nothing is left to Deno but the built-ins below.
import { registerHooks } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { HOST_MODULES, PURE } from "./built-in.js"; // launch.py generates this module.
import { operations } from "./files.js";
import { fs, promises } from "./fs.js";
import * as link from "./link.js";
import { console, process } from "./process.js";
import { trustedModule } from "./trusted.js";

const EXPORTS_GLOBAL = "__deskhand_exports";

const objects = new Map(Object.entries({ fs, "fs/promises": promises, process, console }));
const sources = new Map();

const failure = (code, message) => Object.assign(new Error(message), { code });
const notFound = (message) => failure("ERR_MODULE_NOT_FOUND", message);

/** Returns the URL of a module whose exports are the members of an object. */
function exportsUrl(name) {
  const url = `deskhand:/exports/${name}`, keys = Object.keys(objects.get(name));
  const named = keys.map((key, at) => `const _${at} = it["${key}"]; export { _${at} as "${key}" };`);
  sources.set(url, () => `const it = ${EXPORTS_GLOBAL}("${name}"); export default it; ${named.join(" ")}`);
  return url;
}

function resolveFile(specifier, parent, attributes) {
  const isPath = specifier.startsWith("/") || specifier.startsWith("file:");
  if (!parent?.startsWith("file:") && !isPath) {
    throw notFound(`Cannot import '${specifier}' from ${parent}, which is not a file.`);
  }
  const wanted = new URL(specifier, isPath ? "file:///" : parent), path = fileURLToPath(wanted);
  if (/\.(cjs|[cm]?tsx?|jsx|wasm|node)$/.test(path)) {
    const message = `Cannot import '${path}': only ES modules and JSON load here.`;
    throw failure("ERR_UNKNOWN_FILE_EXTENSION", `${message} Use "backend": "container".`);
  }
  let real;
  try {
    real = operations.realpath(path);
  } catch (error) {
    const why = error.code === "EACCES" ? "It is outside /workspace." : "Give its whole name, with the extension, and with any # ? or % encoded as in a URL.";
    throw notFound(`Cannot find module '${path}' imported from ${parent}. ${why}`);
  }
  const url = pathToFileURL(real).href + wanted.search + (attributes?.type ? "#typed" : wanted.hash);
  sources.set(url, () => {
    const reply = link.ask("file_module", [real]);
    if (reply.code) throw failure("ERR_UNSUPPORTED_DIR_IMPORT", `Cannot import '${real}': ${reply.message}`);
    return reply.data.toString();
  });
  return url;
}

function resolveNamed(name) {
  const url = `module:/${encodeURIComponent(name)}`;
  if (!sources.has(url)) {
    const reply = link.ask("named_module", [name]);
    if (reply.code) {
      const advice = "An admin adds modules to a backend; npm packages need the container.";
      throw notFound(`Cannot find module '${name}'. This backend has: ${reply.message}. ${advice}`);
    }
    sources.set(url, () => reply.data.toString());
  }
  return url;
}

function resolve(specifier, parent, attributes) {
  const name = specifier.replace(/^node:/, "");
  if (specifier.length > 8192) throw notFound("The name of a module is too long.");
  if (objects.has(name) && !specifier.startsWith("node:ws:")) return exportsUrl(name);
  if (PURE.has(name)) return `node:${name}`;
  if (specifier.startsWith("node:") || HOST_MODULES.has(name)) {
    const message = `node:${name} is not available here. Use "backend": "container".`;
    throw failure("ERR_UNKNOWN_BUILTIN_MODULE", message);
  }
  if (specifier.startsWith("ws:")) {
    const known = [...objects.keys()].filter((key) => key.startsWith("ws:")).join(", ") || "none";
    throw notFound(`Cannot find module '${specifier}'. This server has: ${known}.`);
  }
  if (/^(\.{0,2}\/|file:)/.test(specifier)) return resolveFile(specifier, parent, attributes);
  if (/^[a-z][a-z0-9+.-]*:/i.test(specifier)) {
    const message = `Cannot import '${specifier.slice(0, 100)}': modules come from the workspace, or from an admin.`;
    throw failure("ERR_UNSUPPORTED_ESM_URL_SCHEME", message);
  }
  return resolveNamed(specifier);
}

/** A refused import fails when it is loaded, because Deno falls back on its own resolver if this hook throws. */
function resolveOrDefer(specifier, { parentURL, importAttributes }) {
  try {
    return resolve(specifier, parentURL, importAttributes);
  } catch (error) {
    const url = `deskhand:/refused/${sources.size}`;
    sources.set(url, () => {
      throw error;
    });
    return url;
  }
}

const isPure = (url) => url.startsWith("node:") && PURE.has(url.slice(5));

function load(url, { importAttributes }) {
  const source = sources.get(url)();
  if (!new URL(url).pathname.toLowerCase().endsWith(".json") || !url.startsWith("file:")) {
    return { format: "module", source };
  }
  try {
    JSON.parse(source);
  } catch (error) {
    throw new SyntaxError(`${fileURLToPath(url)}: ${error.message}`);
  }
  if (importAttributes?.type === "json") return { format: "json", source };
  return { format: "module", source: `export default JSON.parse(${JSON.stringify(source)});` };
}

/** Returns the function that imports the main module. */
export function installLoader() {
  let main;
  Object.defineProperty(globalThis, EXPORTS_GLOBAL, { value: (name) => objects.get(name) });
  registerHooks({
    resolve(specifier, context, next) {
      const url = specifier === main ? main : resolveOrDefer(specifier, context);
      return isPure(url) ? next(url, context) : { url, shortCircuit: true };
    },
    load: (url, context, next) =>
      isPure(url) ? next(url, context) : { ...load(url, context), shortCircuit: true },
  });
  return ({ source, cwd, trusted = {}, value_bytes }, name = "[source]") => {
    for (const [module, names] of Object.entries(trusted)) {
      objects.set(`ws:${module}`, trustedModule(module, names, value_bytes));
    }
    main = new URL(name, pathToFileURL(`${cwd}/`)).href;
    const text = source.replace(/^\ufeff/, "").replace(/^#!/, "//");
    sources.set(main, () => text.includes("import.meta.main") ? `import.meta.main = true; ${text}` : text);
    return import(main);
  };
}
