// These are the operations of node:fs on the workspace. All are synchronous underneath.
import { Buffer } from "node:buffer";
import { fileURLToPath } from "node:url";
import * as link from "./link.js";
import { state, takeStdin } from "./process.js";

const FILE = 1, DIRECTORY = 2, SYMLINK = 3;
const PAGE = 2000;
const UMASK = 0o022;
const ERRORS = {
  EACCES: [13, "permission denied"],
  EDQUOT: [122, "disk quota exceeded"],
  EEXIST: [17, "file already exists"],
  EFBIG: [27, "file too large"],
  EINVAL: [22, "invalid argument"],
  EIO: [5, "i/o error"],
  EISDIR: [21, "illegal operation on a directory"],
  ELOOP: [40, "too many symbolic links encountered"],
  ENAMETOOLONG: [36, "name too long"],
  ENOENT: [2, "no such file or directory"],
  ENOSPC: [28, "no space left on device"],
  ENOTDIR: [20, "not a directory"],
  ENOTEMPTY: [39, "directory not empty"],
  EPERM: [1, "operation not permitted"],
  EROFS: [30, "read-only file system"],
};
const OUTPUTS = new Map([[1, 1], ["/dev/stdout", 1], [2, 2], ["/dev/stderr", 2]]);

export const constants = Object.freeze({
  F_OK: 0, R_OK: 4, W_OK: 2, X_OK: 1, COPYFILE_EXCL: 1,
  S_IFMT: 0o170000, S_IFREG: 0o100000, S_IFDIR: 0o040000, S_IFLNK: 0o120000,
});
const TYPE_BITS = [0, constants.S_IFREG, constants.S_IFDIR, constants.S_IFLNK];

function failure(code, syscall, path, dest, detail = "") {
  const [errno, text] = ERRORS[code] ?? ERRORS.EIO;
  const paths = dest === undefined ? `'${path}'` : `'${path}' -> '${dest}'`;
  const error = new Error(`${code}: ${text}, ${syscall} ${paths}${detail && ` (${detail})`}`);
  return Object.assign(error, { errno: -errno, code, syscall, path }, dest === undefined ? {} : { dest });
}

const withCode = (error, code) => Object.assign(error, { code });
const invalid = (message) => withCode(new TypeError(message), "ERR_INVALID_ARG_VALUE");

function text(path) {
  if (path instanceof URL) path = fileURLToPath(path);
  else if (path instanceof Uint8Array) path = Buffer.from(path).toString();
  if (typeof path !== "string") {
    const message = 'The "path" argument must be a string, a Buffer or a URL';
    throw withCode(new TypeError(message), "ERR_INVALID_ARG_TYPE");
  }
  if (path.includes("\0")) throw invalid("The path must not contain a null byte");
  return path;
}

function absolute(path, syscall) {
  if (!path || path.length > 8192) throw failure(path ? "ENAMETOOLONG" : "ENOENT", syscall, path.slice(0, 100));
  return path.startsWith("/") ? path : `${state.cwd}/${path}`;
}

function checked(reply, syscall, path, dest) {
  if (!reply.code) return reply;
  const isExplained = ["EOUTSIDE", "EDQUOT", "EFBIG", "EROFS"].includes(reply.code);
  const code = reply.code === "EOUTSIDE" ? "EACCES" : reply.code;
  throw failure(code, syscall, path, dest, isExplained ? reply.message : "");
}

function call(name, syscall, path, args = [], data = undefined) {
  path = text(path);
  return checked(link.ask(name, [absolute(path, syscall), ...args], data), syscall, path);
}

function callOnTwo(name, syscall, source, path, ...args) {
  const both = [text(source), text(path)];
  checked(link.ask(name, [...both.map((one) => absolute(one, syscall)), ...args]), syscall, ...both);
}

const optionsOf = (options, key = "encoding") =>
  typeof options === "object" || options === undefined ? options ?? {} : { [key]: options };
const encoded = (name, { encoding }) => encoding === "buffer" ? Buffer.from(name) : name;

function modeOf(mode) {
  const number = typeof mode === "string" && /^[0-7]+$/.test(mode) ? parseInt(mode, 8) : mode;
  if (!Number.isInteger(number) || number < 0) throw invalid(`The mode ${mode} is not valid`);
  return number & 0o7777;
}

class Kind {
  #kind;
  constructor(kind) {
    this.#kind = kind;
  }
  isFile() { return this.#kind === FILE; }
  isDirectory() { return this.#kind === DIRECTORY; }
  isSymbolicLink() { return this.#kind === SYMLINK; }
  isBlockDevice() { return false; }
  isCharacterDevice() { return false; }
  isFIFO() { return false; }
  isSocket() { return false; }
}

export class Dirent extends Kind {
  constructor(name, parentPath, kind) {
    super(kind);
    Object.assign(this, { name, parentPath, path: parentPath });
  }
}

export class Stats extends Kind {
  constructor([kind, mode, nanoseconds, size, nlink, ino], bigint) {
    super(kind);
    const numbers = { dev: 0, ino: ino < 0 ? 2 ** 40 - ino : ino, mode: TYPE_BITS[kind] | mode, nlink };
    Object.assign(numbers, { uid: 0, gid: 0, rdev: 0, size, blksize: 4096, blocks: Math.ceil(size / 512) });
    const milliseconds = Math.round(nanoseconds / 1e3) / 1e3;
    for (const time of ["atime", "mtime", "ctime", "birthtime"]) {
      Object.assign(numbers, { [`${time}Ms`]: milliseconds }, bigint && { [`${time}Ns`]: nanoseconds });
      this[time] = new Date(Math.round(milliseconds));
    }
    for (const [name, number] of Object.entries(numbers)) this[name] = bigint ? BigInt(Math.trunc(number)) : number;
  }
}

function statOf(path, syscall, follow, { throwIfNoEntry = true, bigint = false } = {}) {
  try {
    return new Stats(call("stat", syscall, path, [follow]).value, bigint);
  } catch (error) {
    if (throwIfNoEntry || !["ENOENT", "ENOTDIR"].includes(error.code)) throw error;
  }
}

const statIfExists = (path, syscall, follow) => statOf(path, syscall, follow, { throwIfNoEntry: false });

function* scan(path) {
  for (let after = "", page; !page || page.length === PAGE; after = page.at(-1)?.[0]) {
    yield* page = call("scan", "scandir", path, [after]).value;
  }
}

function bytesOf(data, encoding) {
  if (typeof data === "string") return Buffer.from(data, encoding ?? "utf8");
  if (ArrayBuffer.isView(data)) return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  const message = 'The "data" argument must be a string, a Buffer, a TypedArray or a DataView';
  throw withCode(new TypeError(message), "ERR_INVALID_ARG_TYPE");
}

function save(path, data, options, usualFlag) {
  let { encoding, mode = 0o666, flag = usualFlag } = optionsOf(options);
  let bytes = bytesOf(data, encoding);
  if (flag === "r+") [bytes, flag] = [Buffer.concat([bytes, operations.readFile(path).subarray(bytes.length)]), "w"];
  if (OUTPUTS.has(path)) return link.output(OUTPUTS.get(path), Buffer.from(bytes));
  if (!/^[wa]x?\+?$/.test(flag)) throw invalid(`The flag '${flag}' is not supported`);
  const isExclusive = flag.includes("x");
  const starts = flag[0] === "w" || isExclusive || (mode !== 0o666 && !statIfExists(path, "open", true));
  const piece = (at) => bytes.subarray(at, at + link.PIECE_BYTES);
  if (starts) call("write", "open", path, [modeOf(mode) & ~UMASK, isExclusive], piece(0));
  else call("append", "open", path, [], piece(0));
  for (let at = link.PIECE_BYTES; at < bytes.length; at += link.PIECE_BYTES) {
    call("append", "write", path, [], piece(at));
  }
}

function nanoseconds(time) {
  const milliseconds = time instanceof Date ? time.getTime() : Number(time) * 1000;
  if (!(Math.abs(milliseconds) < 9e12)) throw invalid(`The time ${time} is not valid`);
  return Math.round(milliseconds * 1e3) * 1e3;
}

export const operations = {
  readFile(path, options) {
    const pieces = [], { encoding, flag = "r" } = optionsOf(options);
    if (flag[0] !== "r") save(path, "", { flag });
    if (path === 0 || path === "/dev/stdin") pieces.push(takeStdin());
    for (let at = 0, size = pieces.length ? 0 : 1; at < size; at += pieces.at(-1).length) {
      const reply = call("read", "open", path, [at]);
      pieces.push(reply.data);
      size = reply.value;
    }
    const data = Buffer.concat(pieces);
    return encoding && encoding !== "buffer" ? data.toString(encoding) : data;
  },
  writeFile: (path, data, options) => save(path, data, options, "w"),
  appendFile: (path, data, options) => save(path, data, options, "a"),
  truncate(path, length = 0) {
    if (!Number.isSafeInteger(length)) throw invalid(`The length ${length} is not valid`);
    call("truncate", "open", path, [length]);
  },
  mkdir(path, options) {
    const { recursive, mode = 0o777 } = optionsOf(options, "mode");
    const make = (one) => call("mkdir", "mkdir", one, [modeOf(mode) & ~UMASK]);
    if (!recursive) return void make(path);
    const names = absolute(text(path), "mkdir").split("/");
    let first;
    for (let count = 2; count <= names.length; count++) {
      const step = names.slice(0, count).join("/"), found = statIfExists(step, "mkdir", true);
      if (found && (found.isDirectory() || count < names.length)) continue;
      make(step);
      first ??= step;
    }
    return first && (text(path).startsWith("/") ? first : first.slice(state.cwd.length + 1));
  },
  mkdtemp(prefix) {
    const path = text(prefix) + crypto.randomUUID().slice(0, 6);
    operations.mkdir(path, 0o700);
    return path;
  },
  rm(path, { recursive = false, force = false } = {}) {
    let found;
    try {
      found = statOf(path, "lstat", false);
    } catch (error) {
      if (!force || error.code !== "ENOENT") throw error;
    }
    if (found?.isDirectory() && !recursive) {
      throw withCode(failure("EISDIR", "rm", text(path)), "ERR_FS_EISDIR");
    }
    if (found) found.isDirectory() ? call("rmdir", "rm", path, [true]) : call("unlink", "rm", path);
  },
  rmdir: (path, options) => void call("rmdir", "rmdir", path, [Boolean(options?.recursive)]),
  unlink: (path) => void call("unlink", "unlink", path),
  rename: (source, path) => callOnTwo("rename", "rename", source, path),
  link(source, path) {
    if (statOf(source, "link", false).isDirectory()) throw failure("EPERM", "link", text(source), text(path));
    callOnTwo("link", "link", source, path);
  },
  copyFile(source, path, flags = 0) {
    const mode = statOf(source, "copyfile", true).mode & 0o7777;
    if (flags & constants.COPYFILE_EXCL && statIfExists(path, "copyfile", false)) {
      throw failure("EEXIST", "copyfile", text(source), text(path));
    }
    callOnTwo("copy", "copyfile", source, path, mode);
    operations.chmod(path, mode);
  },
  chmod: (path, mode) => void call("chmod", "chmod", path, [modeOf(mode)]),
  utimes: (path, _, mtime) => void call("utime", "utime", path, [nanoseconds(mtime), true]),
  symlink(target, path) {
    [target, path] = [text(target).slice(0, 8192), text(path)];
    if (!target) throw failure("ENOENT", "symlink", target, path);
    checked(link.ask("symlink", [target, absolute(path, "symlink")]), "symlink", target, path);
  },
  readlink: (path, options) => encoded(call("readlink", "readlink", path).value, optionsOf(options)),
  realpath(path, options) {
    statOf(path, "realpath", true);
    return encoded(call("realpath", "realpath", path).value, optionsOf(options));
  },
  readdir(path, options) {
    const { withFileTypes, recursive, ...rest } = optionsOf(options);
    const found = [], top = text(path), todo = [""];
    for (const below of todo) {
      const directory = below ? `${top.replace(/\/+$/, "")}/${below.slice(0, -1)}` : top;
      const parentPath = below ? directory.replace(/^\.\//, "") : top;
      for (const [name, kind] of scan(directory)) {
        found.push(withFileTypes ? new Dirent(name, parentPath, kind) : encoded(below + name, rest));
        if (recursive && kind === DIRECTORY) todo.push(`${below}${name}/`);
      }
    }
    return found;
  },
  stat: (path, options) => statOf(path, "stat", true, options),
  lstat: (path, options) => statOf(path, "lstat", false, options),
  access(path, mode = constants.F_OK) {
    const found = statOf(path, "access", true);
    if (mode & constants.W_OK && state.isReadOnly) throw failure("EROFS", "access", text(path));
    if (mode & constants.X_OK && found.isFile() && !(found.mode & 0o111)) {
      throw failure("EACCES", "access", text(path));
    }
  },
};
