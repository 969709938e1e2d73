/** A workspace's snapshots, previews, artifacts, assets and mounts. */

import { error } from "./errors.js";
import type { List } from "./streams.js";
import { PATIENT, Resource } from "./transport.js";
import type { Abortable, Limited, Options, Schemas } from "./types.js";
import { segment } from "./urls.js";

/** Its route lists records of one kind, and each of them has a route below. */
export class Listed<T> extends Resource {
  protected at(key: string | number): string {
    return `${this.route}/${segment(key)}`;
  }

  list(options?: Limited): List<T> {
    return this.http.list(this.route, options);
  }
}

export class Deletable<T> extends Listed<T> {
  async delete(nameOrId: string, options?: Abortable): Promise<void> {
    await this.http.delete(this.at(nameOrId), options);
  }
}

export class Named<T, Summary = T> extends Deletable<Summary> {
  async get(name: string, options?: Abortable): Promise<T> {
    return this.http.get(this.at(name), options);
  }
}

type Snapshot = Schemas["SnapshotReply"];

export class Snapshots extends Deletable<Snapshot> {
  create(name: string, options?: Options<"NewSnapshot", "name">): Promise<Snapshot> {
    return this.http.post(this.route, { ...options, name });
  }

  async get(name: string, options?: Abortable): Promise<Snapshot> {
    for await (const one of this.list(options)) if (one.name === name) return one;
    throw error("ENOENT", `There is no snapshot named ${name}.`);
  }
}

type Preview = Schemas["PreviewReply"];

export class Previews extends Deletable<Preview> {
  /** Anybody who has the preview's `url` can reach the port. */
  create(port: number, options?: Options<"PreviewFields", "port">): Promise<Preview> {
    return this.http.post(this.route, { ...options, port });
  }
}

export class Artifacts extends Named<Schemas["ArtifactReply"], Schemas["ArtifactSummaryReply"]> {
  /** Makes an artifact that is empty, or imported from `url`. */
  create(
    name: string,
    options?: Options<"NewArtifact", "name">,
  ): Promise<Schemas["NewArtifactReply"]> {
    return this.http.post(this.route, { ...options, name }, PATIENT);
  }

  async createToken(
    name: string,
    options?: Options<"NewArtifactToken">,
  ): Promise<Schemas["NewArtifactTokenReply"]> {
    return this.http.post(`${this.at(name)}/tokens`, options);
  }

  tokens(name: string, options?: Limited): List<Schemas["ArtifactTokenReply"]> {
    return this.http.list(`${this.at(name)}/tokens`, options);
  }

  async revokeToken(name: string, id: number, options?: Abortable): Promise<void> {
    await this.http.delete(`${this.at(name)}/tokens/${segment(id)}`, options);
  }
}

type Asset = Schemas["AssetReply"];

export class Assets extends Deletable<Asset> {
  publish(path: string, options?: Options<"NewAsset", "path">): Promise<Asset> {
    return this.http.post(this.route, { ...options, path });
  }
}

type ChangedMount = Schemas["ChangedMountReply"];

export class Mounts extends Listed<Schemas["MountReply"]> {
  create(
    path: string,
    source: string,
    options?: Options<"MountFields", "path" | "source">,
  ): Promise<ChangedMount> {
    return this.http.post(this.route, { ...options, path, source }, PATIENT);
  }

  async get(id: number, options?: Abortable): Promise<Schemas["MountReply"]> {
    return this.http.get(this.at(id), options);
  }

  async refresh(id: number, options?: Abortable): Promise<ChangedMount> {
    return this.http.post(`${this.at(id)}/refresh`, options, PATIENT);
  }

  async delete(id: number, options?: Options<"mount_delete_query">): Promise<void> {
    await this.http.delete(this.at(id), options);
  }
}
