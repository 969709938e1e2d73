/** The client, from which all else is reached. */

import { Denied, Exists, NotFound } from "./errors.js";
import {
  Audit,
  MountSources,
  type NewSettings,
  Policies,
  Secrets,
  Templates,
  Tokens,
  Workspaces,
} from "./team.js";
import { type ClientOptions, Resource, Transport } from "./transport.js";
import type { Abortable, Schemas, Tool } from "./types.js";
import type { Workspace } from "./workspace.js";

export class Deskhand extends Resource {
  readonly url = this.http.url;
  readonly workspaces = new Workspaces(this.http, "/workspaces");
  readonly templates = new Templates(this.http, "/templates");
  readonly tokens = new Tokens(this.http, "/tokens");
  readonly policies = new Policies(this.http, "/egress-policies");
  readonly secrets = new Secrets(this.http, "/secrets");
  readonly mountSources = new MountSources(this.http, "/mount-sources");
  readonly audit = new Audit(this.http, "/audit");

  constructor(options: ClientOptions = {}) {
    super(new Transport(options), "");
  }

  /** Gets the workspace, or makes it. One that exists keeps its own settings. */
  async workspace(name: string, settings: NewSettings = {}): Promise<Workspace> {
    const found = this.workspaces.get(name);
    try {
      await found.info({ signal: settings.signal });
    } catch (missing) {
      if (!(missing instanceof NotFound)) throw missing;
      await this.workspaces.create(name, settings).catch((problem: unknown) => {
        if (problem instanceof Exists) return; // Another client was quicker.
        if (!(problem instanceof Denied)) throw problem;
        const message = `${missing.message} It cannot be made: ${problem.message}`;
        throw new Denied({ ...problem.details, message }, problem.status);
      });
    }
    return found;
  }

  /** Returns the team's limits, and how much of each it uses. */
  team(options?: Abortable): Promise<Schemas["TeamReply"]> {
    return this.http.get("/team", options);
  }

  backends(options?: Abortable): Promise<Schemas["BackendReply"][]> {
    return this.http.list<Schemas["BackendReply"]>("/backends", options).toArray();
  }

  tools(options?: Abortable): Promise<Tool[]> {
    return this.http.list<Tool>("/tools", options).toArray();
  }
}
