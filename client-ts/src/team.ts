/** What belongs to the token's team. */

import { Listed, Named } from "./resources.js";
import { type ByteStream, type List, whole } from "./streams.js";
import { PATIENT, Resource } from "./transport.js";
import type { Abortable, Limited, Options, Schemas, WorkspaceInfo } from "./types.js";
import { segment } from "./urls.js";
import { Workspace } from "./workspace.js";

export type NewSettings = Options<"NewWorkspace", "name">;

export class Workspaces extends Listed<WorkspaceInfo> {
  async create(name: string, settings?: NewSettings): Promise<Workspace> {
    await this.http.post(this.route, { ...settings, name });
    return this.get(name);
  }

  /** Sends no request, so it works with any scopes. */
  get(name: string): Workspace {
    return new Workspace(this.http, name);
  }

  deleted(options?: Limited): List<Schemas["DeletedWorkspaceReply"]> {
    return this.http.list("/deleted-workspaces", options);
  }

  async bringBack(id: string, options?: Options<"NewName">): Promise<Workspace> {
    const route = `/deleted-workspaces/${segment(id)}/restore`;
    return this.get((await this.http.post<WorkspaceInfo>(route, options)).name);
  }
}

type Template = Schemas["TemplateReply"];

export class Templates extends Named<Template> {
  /** Saves the files and system files of the workspace that is named. */
  save(
    name: string,
    workspace: string,
    options?: Options<"NewTemplate", "name" | "workspace">,
  ): Promise<Template> {
    return this.http.post(this.route, { ...options, name, workspace }, PATIENT);
  }

  async log(name: string, options?: Abortable): Promise<string> {
    const log = this.http.download(`${this.at(name)}/log`, options);
    return new TextDecoder().decode(await whole(log));
  }
}

export class Tokens extends Listed<Schemas["TokenReply"]> {
  create(name: string, fields?: Options<"NewToken", "name">): Promise<Schemas["NewTokenReply"]> {
    return this.http.post(this.route, { ...fields, name });
  }

  /** Also ends its commands and background jobs, unless they are to `keep_running`. */
  async revoke(id: number, options?: Options<"token_revoke_query">): Promise<void> {
    await this.http.delete(this.at(id), options);
  }
}

type Policy = Schemas["PolicyReply"];

export class Policies extends Named<Policy> {
  create(name: string, fields?: Options<"PolicyFields", "name">): Promise<Policy> {
    return this.http.post(this.route, { ...fields, name });
  }

  async update(name: string, fields: Options<"PatchedPolicyFields">): Promise<Policy> {
    return this.http.patch(this.at(name), fields);
  }

  /** Returns what the policy would say to a request, without sending one. */
  async test(
    name: string,
    url: string,
    options?: Options<"Trial", "url">,
  ): Promise<Schemas["VerdictReply"]> {
    return this.http.post(`${this.at(name)}/test`, { ...options, url }, { isRepeatable: true });
  }
}

type Secret = Schemas["SecretReply"];

export class Secrets extends Named<Secret> {
  create(name: string, fields: Options<"SecretFields", "name">): Promise<Secret> {
    return this.http.post(this.route, { ...fields, name });
  }

  async update(name: string, fields: Options<"PatchedSecretFields">): Promise<Secret> {
    return this.http.patch(this.at(name), fields);
  }
}

type MountSource = Schemas["MountSourceReply"];

export class MountSources extends Named<MountSource> {
  create(name: string, fields: Options<"MountSourceFields", "name">): Promise<MountSource> {
    return this.http.post(this.route, { ...fields, name });
  }
}

interface Period {
  since?: Date | string;
  until?: Date | string;
}

export class Audit extends Resource {
  /** Lists events, newest first. */
  list(
    filters?: Options<"audit_list_query", keyof Period> & Period & Limited,
  ): List<Schemas["EventReply"]> {
    return this.http.list(this.route, filters);
  }

  export(filters?: Options<"audit_export_query", keyof Period> & Period): ByteStream {
    return this.http.download(`${this.route}/export`, filters);
  }

  verify({ signal }: Abortable = {}): Promise<Schemas["VerificationReply"]> {
    return this.http.json("GET", `${this.route}/verify`, { signal, ...PATIENT });
  }
}
