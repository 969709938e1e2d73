// node:fs and node:fs/promises, in the three shapes that Node gives each operation.
import { Buffer } from "node:buffer";
import { Readable, Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { constants, Dirent, operations, Stats } from "./files.js";

const LACKING = ["open", "opendir", "watch", "glob", "cp", "chown", "statfs"];
const TURN_MILLISECONDS = 5;
let lastTurn = 0;

function lacking(name) {
  return () => {
    const message = `fs.${name} is not available here. Use "backend": "container".`;
    throw Object.assign(new Error(message), { code: "ENOSYS" });
  };
}

async function collected(data) {
  if (typeof data !== "object" || data === null || ArrayBuffer.isView(data)) return data;
  if (!(Symbol.asyncIterator in data || Symbol.iterator in data)) return data;
  return Buffer.concat((await Array.fromAsync(data)).map((piece) => Buffer.from(piece)));
}

export const promises = { constants };
export const fs = { constants, promises, Dirent, Stats };

const all = { ...operations, ...Object.fromEntries(LACKING.map((name) => [name, lacking(name)])) };
for (const [name, operation] of Object.entries(all)) {
  const takesStreams = name === "writeFile" || name === "appendFile";
  promises[name] = async (...args) => {
    if (takesStreams && typeof args[1] === "object" && !ArrayBuffer.isView(args[1])) {
      args[1] = await collected(args[1]);
    }
    const result = operation(...args);
    // A loop of promises that are already settled would starve every timer.
    if (performance.now() - lastTurn > TURN_MILLISECONDS) {
      await setImmediate();
      lastTurn = performance.now();
    }
    return result;
  };
  fs[`${name}Sync`] = operation;
  fs[name] = (...args) => {
    const done = args.pop();
    if (typeof done !== "function") throw new TypeError(`fs.${name} needs a callback`);
    promises[name](...args).then((result) => done(null, result), done);
  };
}

fs.existsSync = (path) => {
  try {
    return Boolean(operations.stat(path));
  } catch {
    return false;
  }
};

fs.createReadStream = (path, options) => {
  const { encoding, start = 0, end = Infinity } = typeof options === "string" ? { encoding: options } : options ?? {};
  const whole = function* () {
    yield operations.readFile(path).subarray(start, end + 1);
  };
  return Readable.from(whole(), { objectMode: false, encoding });
};

fs.createWriteStream = (path, options) => {
  const settle = (promise, done) => promise.then(() => done(), done);
  return new Writable({
    construct: (done) => settle(promises.writeFile(path, "", { flag: options?.flags ?? "w" }), done),
    write: (data, _, done) => settle(promises.appendFile(path, data), done),
  });
};
