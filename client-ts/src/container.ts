/** A workspace's container: its state, its processes, its ports and its own files. */

import { octal, type WriteOptions } from "./files.js";
import { type ByteStream, type List, whole } from "./streams.js";
import { PATIENT, Resource } from "./transport.js";
import type { Committed, Limited, Options, Schemas } from "./types.js";
import type { Content } from "./uploads.js";
import { pathInUrl, segment, stepsOf } from "./urls.js";

type Backend = Options<"container_read_query">;

export class Container extends Resource {
  state(options?: Backend): Promise<Schemas["ContainerStateReply"]> {
    return this.http.get(`${this.route}/container`, options);
  }

  /** Ends its processes, and keeps its system files. */
  async stop({ signal, ...query }: Backend = {}): Promise<void> {
    await this.http.json("POST", `${this.route}/container/stop`, { query, signal, ...PATIENT });
  }

  /** Stops it and discards its system files, back to the template or the image. */
  reset(options?: Backend): Promise<void> {
    return this.http.delete(`${this.route}/container`, options);
  }

  /** Commits what its jobs have written. */
  sync({ signal, ...query }: Backend = {}): Promise<Committed> {
    return this.http.json("POST", `${this.route}/container/sync`, { query, signal });
  }

  processes(options?: Backend & Limited): List<Schemas["ProcessReply"]> {
    return this.http.list(`${this.route}/processes`, options);
  }

  async kill(pid: number, options?: Backend): Promise<void> {
    await this.http.delete(`${this.route}/processes/${segment(pid)}`, options);
  }

  ports(options?: Backend & Limited): List<Schemas["PortReply"]> {
    return this.http.list(`${this.route}/ports`, options);
  }

  #url(path: string): string {
    return `${this.route}/container/files/${pathInUrl(stepsOf(path))}`;
  }

  /** Gives any file of the container. The path starts at its root. */
  stream(path: string, options?: Backend): ByteStream {
    return this.http.download(this.#url(path), options);
  }

  async read(path: string, options?: Backend): Promise<Uint8Array<ArrayBuffer>> {
    return whole(this.stream(path, options));
  }

  async write(
    path: string,
    content: Content,
    { signal, mode, ...others }: Backend & Pick<WriteOptions, "mode"> = {},
  ): Promise<Schemas["ContainerFileReply"]> {
    const query = { ...others, mode: octal(mode) };
    return this.http.put(this.#url(path), content, { query, signal });
  }

  async delete(path: string, options?: Options<"container_file_delete_query">): Promise<void> {
    await this.http.delete(this.#url(path), options);
  }
}
