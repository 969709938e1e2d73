// This builds node:fs and node:fs/promises, with a blocking, a callback and a promise form of each operation.
import { Buffer } from "node:buffer";
import { Readable, Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { constants, Dirent, operations, Stats } from "./files.js";

const UNSUPPORTED = ["open", "close", "read", "write", "opendir", "watch", "glob", "cp", "chown", "statfs"];
const TURN_MILLISECONDS = 5;
let lastTurn = 0;

function unsupported(name) {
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

const all = { ...operations, ...Object.fromEntries(UNSUPPORTED.map((name) => [name, unsupported(name)])) };
for (const [name, operation] of Object.entries(all)) {
  const takesStreams = name === "writeFile" || name === "appendFile";
  promises[name] = async (...args) => {
    if (takesStreams && typeof args[1] === "object" && !ArrayBuffer.isView(args[1])) {
      args[1] = await collected(args[1]);
    }
    if (args.at(-1)?.signal?.aborted) {
      throw Object.assign(new Error("The operation was aborted"), { name: "AbortError", code: "ABORT_ERR" });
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

fs.exists = (path, done) => queueMicrotask(() => done(fs.existsSync(path)));
fs.writeSync = (fd, data) => (operations.appendFile(fd, data), Buffer.byteLength(data));
fs.realpathSync.native = fs.realpathSync;

/** A stream goes by its path, since there are no descriptors. */
function asFileStream(stream, path) {
  const close = (closed) => {
    if (closed) stream.once("close", closed);
    stream.end ? stream.end() : stream.destroy();
  };
  return Object.assign(stream, { path, close });
}

function opening(stream, opened, done) {
  opened.then(() => (done(), stream.emit("open"), stream.emit("ready")), done);
}

const streamOptions = (options) => typeof options === "string" ? { encoding: options } : options ?? {};

fs.createReadStream = (path, options) => {
  const { encoding, start = 0, end = Infinity, highWaterMark = 1 << 16 } = streamOptions(options);
  let rest;
  const stream = new Readable({
    encoding,
    construct(done) {
      opening(this, promises.readFile(path).then((data) => rest = data.subarray(start, end + 1)), done);
    },
    read() {
      const piece = rest.subarray(0, highWaterMark);
      rest = rest.subarray(highWaterMark);
      this.push(piece.length ? piece : null);
    },
  });
  return asFileStream(stream, path);
};

fs.createWriteStream = (path, options) => {
  const { encoding = "utf8", flags = "w", mode, start } = streamOptions(options);
  if (start !== undefined || flags === "r+") unsupported("createWriteStream at a position")();
  const stream = new Writable({
    defaultEncoding: encoding,
    construct: (done) => opening(stream, promises.writeFile(path, "", { flag: flags, mode }), done),
    write(data, _, done) {
      promises.appendFile(path, data).then(() => (stream.bytesWritten += data.length, done()), done);
    },
  });
  return Object.assign(asFileStream(stream, path), { bytesWritten: 0 });
};
