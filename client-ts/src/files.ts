/** A workspace's files. A path is relative to /workspace, or starts with it. */

import { DeskhandError, error, errorFrom, FileNotFound, NotADirectory } from "./errors.js";
import { fromBase64 } from "./results.js";
import { type ByteStream, byteStream, type List, whole } from "./streams.js";
import { PATIENT, Resource } from "./transport.js";
import type { Abortable, Entry, Limited, Match, Options, Schemas, Written } from "./types.js";
import type { Content } from "./uploads.js";
import { pathInUrl, stepsOf } from "./urls.js";

/** It is a number such as 0o644, or an octal string. */
export type Mode = number | string;
export type Globs = string | string[];

export interface ReadOptions extends Options<"file_read_query"> {
  start?: number | undefined;
  /** The byte at this offset is not read. */
  end?: number | undefined;
}

export interface WriteOptions extends Abortable {
  mode?: Mode | undefined;
  /** A number holds such a time to about a microsecond. */
  mtime_ns?: number | undefined;
  /** It replaces only a file that has this `hash`. */
  if_match?: string | undefined;
  overwrite?: boolean | undefined;
}

export type TransferOptions = Options<"Transfer", "source" | "destination">;
export type FindOptions = Options<"file_find_query", "pattern" | "exclude"> &
  Limited & { exclude?: Globs };
export type GrepOptions = Options<"file_grep_query", "query" | "include" | "exclude"> &
  Limited & { include?: Globs; exclude?: Globs };

export function octal(mode: Mode | undefined): string | undefined {
  return typeof mode === "number" ? mode.toString(8).padStart(4, "0") : mode;
}

function decode(bytes: Uint8Array, encoding: string, path: string): string {
  try {
    const decoder = new TextDecoder(encoding.replace(/ (?=[LB]E$)/, ""), { fatal: true });
    // Without `stream`, some versions of Node read Windows-1252 as Latin-1.
    return decoder.decode(bytes, { stream: true }) + decoder.decode();
  } catch (cause) {
    const why = cause instanceof RangeError ? "which TextDecoder lacks" : "which it does not fit";
    const message = `${path} cannot be read as ${encoding}, ${why}. \`read\` gives its bytes.`;
    throw error("EINVAL", message, { cause });
  }
}

export class Files extends Resource {
  #url(path: string): string {
    const steps = stepsOf(path);
    if (path.startsWith("/") && steps.shift() !== "workspace") {
      const advice = "Give a relative path, or one that starts with /workspace.";
      throw errorFrom({
        code: "EACCES",
        message: `${path} is outside /workspace. ${advice}`,
        path,
      });
    }
    return `${this.route}/files/${pathInUrl(steps)}`;
  }

  /** After a dropped connection, it goes on in the same version of the file. */
  stream(path: string, options: ReadOptions = {}): ByteStream {
    return byteStream((signal) => this.#pieces(path, { ...options, signal }), options.signal);
  }

  async *#pieces(path: string, { start = 0, end, signal, ...query }: ReadOptions) {
    if (![start, end ?? start].every(Number.isSafeInteger) || start < 0 || start > (end ?? start)) {
      throw error("EINVAL", "`start` and `end` must be whole numbers, with 0 <= start <= end.");
    }
    for (let failures = 0; start !== end; failures++) {
      const range = start || end ? `bytes=${start}-${end ? end - 1 : ""}` : undefined;
      try {
        const call = { query, headers: { Range: range }, signal };
        const reply = await this.http.open("GET", this.#url(path), call);
        const revision = reply.headers.get("Deskhand-Revision");
        for await (const piece of reply.body) {
          if (!revision || (range && reply.status !== 206)) throw this.http.unexpected(reply);
          query.revision = Number(revision);
          start += piece.length;
          failures = 0;
          yield piece;
        }
        return;
      } catch (problem) {
        if (problem instanceof DeskhandError && problem.code === "ERANGE") return;
        await this.http.backOff(problem, failures, signal);
      }
    }
  }

  read(path: string, options: ReadOptions = {}): Promise<Uint8Array<ArrayBuffer>> {
    return whole(this.#pieces(path, options));
  }

  /** Decodes a file, by default as `encoding()` says. Line ends stay as they are. */
  async readText(path: string, options: Options<"file_encoding_query", "path"> = {}) {
    const { encoding, ...where } = options;
    const bytes = await this.read(path, where);
    if (encoding) return decode(bytes, encoding, path);
    try {
      if (!bytes.includes(0)) return decode(bytes, "UTF-8", path);
    } catch {
      // The server's guess follows.
    }
    const { revision, encoding: guess } = await this.encoding(path, where);
    // The file may have changed since it was read.
    return decode(await this.read(path, { ...where, revision }), guess ?? "UTF-8", path);
  }

  /** Reads up to 100 files. It leaves out what is no file, or does not fit in 4 MiB. */
  async readMany(
    directory: string,
    names: string[],
    options?: Options<"file_read_many_query", "path" | "name">,
  ): Promise<Map<string, Uint8Array>> {
    const query = { ...options, path: directory, name: names };
    const reply: Schemas["SmallFilesReply"] = await this.http.get(`${this.route}/fs/read`, query);
    return new Map(Object.entries(reply.files).map(([name, data]) => [name, fromBase64(data)]));
  }

  /** Returns the encoding that the server reads the file in: its guess, or the one named. */
  encoding(
    path: string,
    options?: Options<"file_encoding_query", "path">,
  ): Promise<Schemas["EncodingReply"]> {
    return this.http.get(`${this.route}/fs/encoding`, { ...options, path });
  }

  /** Saves a file locally. The target is replaced only once all of it has come. */
  async download(path: string, target: string, options: Options<"file_read_query"> = {}) {
    const [fs, paths] = [await import("node:fs/promises"), await import("node:path")];
    const final = await fs.realpath(target).catch(() => target);
    const partial = paths.join(paths.dirname(final), `.deskhand-${crypto.randomUUID()}`);
    const old = await fs.stat(final).catch(() => undefined);
    try {
      await fs.writeFile(partial, this.#pieces(path, options), { flag: "wx", mode: old?.mode });
      if (old) await fs.chmod(partial, old.mode);
      await fs.rename(partial, final);
    } finally {
      await fs.rm(partial, { force: true }).catch(() => undefined); // It must not hide the cause.
    }
  }

  /** Makes missing parents. */
  async write(path: string, content: Content, options: WriteOptions = {}): Promise<Written> {
    const { mode, if_match, overwrite = true, signal, ...others } = options;
    const headers = { "If-Match": if_match, "If-None-Match": overwrite ? undefined : "*" };
    const query = { ...others, mode: octal(mode) };
    try {
      return await this.http.put(this.#url(path), content, { query, headers, signal });
    } catch (problem) {
      if (overwrite || !(problem instanceof DeskhandError) || problem.code !== "EPRECONDITION") {
        throw problem;
      }
      const message = `${problem.path ?? path} exists.`;
      throw errorFrom({ ...problem.details, code: "EEXIST", message }, problem.status);
    }
  }

  /** Writes the contents of a local file. */
  async upload(source: string, path: string, options?: WriteOptions): Promise<Written> {
    const file = await (await import("node:fs/promises")).open(source);
    async function* pieces() {
      for (;;) {
        const { buffer, bytesRead } = await file.read(new Uint8Array(1 << 18), 0, 1 << 18, null);
        if (!bytesRead) return;
        yield buffer.subarray(0, bytesRead);
      }
    }
    try {
      return await this.write(path, pieces(), options);
    } finally {
      await file.close();
    }
  }

  async delete(
    path: string,
    options: Options<"file_delete_query"> & Pick<WriteOptions, "if_match"> = {},
  ): Promise<Schemas["PathAtReply"]> {
    const { if_match, signal, ...query } = options;
    const headers = { "If-Match": if_match };
    return this.http.json("DELETE", this.#url(path), { query, headers, signal });
  }

  /** Deletes the paths recursively in one revision, and ignores missing ones. */
  deleteAll(paths: string[], options?: Abortable): Promise<Schemas["RevisionMadeReply"]> {
    return this.http.post(`${this.route}/fs/delete`, { ...options, paths });
  }

  stat(path: string, options?: Options<"file_stat_query", "path">): Promise<Entry> {
    return this.http.get(`${this.route}/fs/stat`, { ...options, path });
  }

  async exists(path: string, options?: Options<"file_stat_query", "path">): Promise<boolean> {
    try {
      await this.stat(path, options);
      return true;
    } catch (problem) {
      if (problem instanceof FileNotFound || problem instanceof NotADirectory) return false;
      throw problem;
    }
  }

  list(path?: string, options?: Options<"file_list_query", "path"> & Limited): List<Entry> {
    return this.http.list(`${this.route}/fs/list`, { ...options, path });
  }

  find(pattern?: Globs, options?: FindOptions): List<Entry> {
    return this.http.list(`${this.route}/fs/find`, { ...options, pattern });
  }

  grep(query: string, options?: GrepOptions): List<Match> {
    return this.http.list(`${this.route}/fs/grep`, { ...options, query });
  }

  mkdir(
    path: string,
    options?: Options<"NewDirectory", "path" | "mode"> & Pick<WriteOptions, "mode">,
  ): Promise<Written> {
    const fields = { ...options, path, mode: octal(options?.mode) };
    return this.http.post(`${this.route}/fs/mkdir`, fields);
  }

  move(source: string, destination: string, options?: TransferOptions): Promise<Written> {
    return this.http.post(`${this.route}/fs/move`, { ...options, source, destination });
  }

  copy(source: string, destination: string, options?: TransferOptions): Promise<Written> {
    return this.http.post(`${this.route}/fs/copy`, { ...options, source, destination });
  }

  /** Makes a link at `path`. */
  symlink(path: string, target: string, options?: Abortable): Promise<Written> {
    return this.http.post(`${this.route}/fs/symlink`, { ...options, path, target });
  }

  chmod(path: string, mode: Mode, options?: Abortable): Promise<Written> {
    return this.http.post(`${this.route}/fs/chmod`, { ...options, path, mode: octal(mode) });
  }

  /** Sets the time of a path that exists, by default to the server's present. */
  touch(path: string, options?: Options<"NewTime", "path">): Promise<Written> {
    return this.http.post(`${this.route}/fs/touch`, { ...options, path });
  }

  /** Returns the paths that were written after the revision `since`, as they are now. */
  changes(options?: Options<"file_changes_query">): Promise<Schemas["UpdatesReply"]> {
    return this.http.get(`${this.route}/fs/changes`, { ...options });
  }

  /** Gives a tar file. */
  export(path?: string, options?: Options<"archive_export_query", "path">): ByteStream {
    return this.http.download(`${this.route}/archive`, { ...options, path });
  }

  /** Unpacks a zip or tar file as one revision. */
  unpack(
    archive: Content,
    { signal, ...query }: Options<"archive_import_query"> = {},
  ): Promise<Schemas["ImportedReply"]> {
    return this.http.put(`${this.route}/archive`, archive, { query, signal, ...PATIENT });
  }
}
