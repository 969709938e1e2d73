/** One workspace: running code in it, and its history. */

import { Container } from "./container.js";
import { error, NotFound, Unavailable } from "./errors.js";
import { type DiffFormat, type ExecOptions, execRequest, Execution } from "./executions.js";
import { Files } from "./files.js";
import { Artifacts, Assets, Mounts, Previews, Snapshots } from "./resources.js";
import { Result } from "./results.js";
import { type ByteStream, byteStream, List, whole } from "./streams.js";
import { PATIENT, pause, Resource, type Transport } from "./transport.js";
import type {
  Abortable,
  Committed,
  Difference,
  Limited,
  Options,
  Revision,
  Schemas,
  Summary,
  Tool,
  ToolResult,
  WorkspaceInfo,
} from "./types.js";
import { segment } from "./urls.js";

/** It is a revision's number, or a snapshot's name. */
export type State = number | string;

export interface Span extends Options<"revision_diff_query", "from" | "to" | "format"> {
  /** The default is the revision before `to`. */
  from?: State | undefined;
  /** The default is the newest. With neither, background jobs' revisions are passed over. */
  to?: State | undefined;
}

const FIRST_WAIT_MS = 20_000; // This is less than a proxy's timeout. Then the events take over.
const KILL_TIMEOUT_MS = 10_000;
const KILL_PAUSES_MS = [0, 100, 200, 400, 800];

export class Workspace extends Resource {
  readonly files = new Files(this.http, this.route);
  readonly container = new Container(this.http, this.route);
  readonly snapshots = new Snapshots(this.http, `${this.route}/snapshots`);
  readonly previews = new Previews(this.http, `${this.route}/previews`);
  readonly artifacts = new Artifacts(this.http, `${this.route}/artifacts`);
  readonly assets = new Assets(this.http, `${this.route}/assets`);
  readonly mounts = new Mounts(this.http, `${this.route}/mounts`);

  constructor(
    http: Transport,
    readonly name: string,
  ) {
    super(http, `/workspaces/${segment(name)}`);
  }

  info(options?: Abortable): Promise<WorkspaceInfo> {
    return this.http.get(this.route, options);
  }

  /** Each setting replaces the old value whole. */
  update(settings: Options<"PatchedWorkspaceSettings", "name">): Promise<WorkspaceInfo> {
    return this.http.patch(this.route, settings);
  }

  /** This object keeps the old name. */
  async rename(name: string, options?: Abortable): Promise<Workspace> {
    await this.http.patch(this.route, { ...options, name });
    return new Workspace(this.http, name);
  }

  delete(options?: Abortable): Promise<void> {
    return this.http.delete(this.route, options);
  }

  /**
   * Runs a command at most once, and waits unless it is `background`. Aborting kills the command.
   * An exit code other than 0 throws only from the result's `check`.
   */
  async exec(source: string, options: ExecOptions = {}): Promise<Result> {
    const wait_ms = Math.floor(Math.min(FIRST_WAIT_MS, this.http.timeoutMs / 2));
    const request = { ...execRequest(source, options), wait_ms };
    return this.#submit(request, (execution, result) =>
      result.is_final || result.background ? result : execution.wait(options),
    );
  }

  /** Starts a command at most once. Once it has returned, `signal` has no effect. */
  async start(source: string, options: ExecOptions = {}): Promise<Execution> {
    return this.#submit({ ...execRequest(source, options), wait: false }, (execution) => execution);
  }

  async #submit<T>(
    request: Options<"Exec"> & { id: string },
    finish: (execution: Execution, result: Result) => T | Promise<T>,
  ): Promise<T> {
    request.signal?.throwIfAborted();
    const execution = new Execution(this.http, this.route, request.id, request.encoding ?? "utf8");
    const route = `${this.route}/exec`;
    try {
      const result = new Result(await this.http.post(route, request, { isRepeatable: true }));
      return await finish(execution, result);
    } catch (problem) {
      if (request.signal?.aborted) await this.#abandon(execution);
      else if (problem instanceof Unavailable) problem.details.execution = execution.id;
      throw problem;
    }
  }

  /** Kills a command if it can. The kill may overtake the request that starts it, and so repeats. */
  async #abandon({ id }: Execution): Promise<void> {
    const route = `${this.route}/executions/${segment(id)}/kill`;
    const signal = AbortSignal.timeout(KILL_TIMEOUT_MS);
    for (const ms of KILL_PAUSES_MS) {
      try {
        await pause(ms, signal);
        await whole((await this.http.open("POST", route, { signal })).body);
        return;
      } catch (problem) {
        if (!(problem instanceof NotFound)) return;
      }
    }
  }

  /** Sends no request. */
  execution(id: string): Execution {
    return new Execution(this.http, this.route, id);
  }

  /** Lists executions, newest first. */
  executions(options?: Limited): List<Summary> {
    return this.http.list(`${this.route}/executions`, options);
  }

  async git(argv: string[], options?: Options<"GitFields", "argv">): Promise<Result> {
    return new Result(await this.http.post(`${this.route}/git`, { ...options, argv }, PATIENT));
  }

  /** Lists revisions, newest first. */
  revisions(options?: Options<"revision_list_query"> & Limited): List<Revision> {
    return this.http.list(`${this.route}/revisions`, options);
  }

  /** Compares two revisions or snapshots. */
  diff(options: Span & DiffFormat = {}): List<Difference> {
    return new List(() => this.#differences(options));
  }

  async *#differences(options: Span & DiffFormat) {
    yield* this.http.pages<Difference>(`${this.route}/diff`, await this.#numbered(options));
  }

  /** Gives a patch for `git apply`. */
  patch(options: Span = {}): ByteStream {
    return byteStream((signal) => this.#patch({ ...options, signal }), options.signal);
  }

  async *#patch(options: Span) {
    const query = { ...(await this.#numbered(options)), format: "patch" };
    yield* this.http.download(`${this.route}/diff`, query);
  }

  async #numbered(span: Span): Promise<Span> {
    const number = async (state?: State) =>
      typeof state === "string"
        ? (await this.snapshots.get(state, { signal: span.signal })).revision
        : state;
    return { ...span, from: await number(span.from), to: await number(span.to) };
  }

  /** Takes back a revision by its number, or an execution by its id or its result. */
  async undo(
    what: number | string | { id: string },
    options?: Options<"ReplayOptions">,
  ): Promise<Committed> {
    if (typeof what === "number") {
      return this.http.post(`${this.route}/revisions/${segment(what)}/undo`, options);
    }
    if (!what) throw error("EINVAL", "Give a revision or an execution to undo.");
    return this.execution(typeof what === "string" ? what : what.id).undo(options);
  }

  /** Goes back to a revision or a snapshot. */
  restore(
    state: State,
    options?: Options<"RestoreFields", "revision" | "snapshot">,
  ): Promise<Committed> {
    const field = typeof state === "string" ? "snapshot" : "revision";
    return this.http.post(`${this.route}/restore`, { ...options, [field]: state });
  }

  /** Copies the workspace at a `revision` or a `snapshot`, and by default at the newest. */
  async fork(name: string, options?: Options<"ForkFields", "name">): Promise<Workspace> {
    await this.http.post(`${this.route}/fork`, { ...options, name }, PATIENT);
    return new Workspace(this.http, name);
  }

  /** Brings in what is new in a fork or the parent, which `source` names. */
  merge(source: string, options?: Options<"MergeFields", "source">): Promise<Committed> {
    return this.http.post(`${this.route}/merge`, { ...options, source }, PATIENT);
  }

  /** Lists what `merge` would change, without the paths that clash. */
  mergeDiff(
    source: string,
    options?: Options<"workspace_compare_query", "source"> & Limited,
  ): List<Difference> {
    return this.http.list(`${this.route}/merge`, { ...options, source });
  }

  /** Erases a path from all history. It cannot be undone. */
  purge(path: string, options?: Abortable): Promise<Schemas["PurgedReply"]> {
    return this.http.post(`${this.route}/purge`, { ...options, path }, PATIENT);
  }

  /** Returns the tools that the token may call, described for this workspace. */
  tools(options?: Options<"tool_list_for_workspace_query">): Promise<Tool[]> {
    return this.http.list<Tool>(`${this.route}/tools`, options).toArray();
  }

  /** Aborting kills the call's command, unless that is in the background or interactive. */
  async callTool(name: string, input: object = {}, options?: Abortable): Promise<ToolResult> {
    const call = { body: input, signal: options?.signal, ...PATIENT };
    return this.http.json("POST", `${this.route}/tools/${segment(name)}`, call);
  }
}
