/** The API's fields, under the names that the client gives them. */

import type { components } from "./schema.js";

/** It has each request and reply of the OpenAPI schema, and each query as `OPERATION_query`. */
export type Schemas = components["schemas"];

export interface Abortable {
  /** Once it is aborted, the call rejects with its reason. */
  signal?: AbortSignal | undefined;
}

export interface Limited extends Abortable {
  /** It counts the results of all pages. */
  limit?: number | undefined;
}

/** These are the fields of a request, without those that the method takes in another way. */
export type Options<Name extends keyof Schemas, Taken extends keyof Schemas[Name] = never> = Omit<
  Schemas[Name],
  Taken
> &
  Abortable;

export type Committed = Schemas["CommittedReply"];
export type Difference = Schemas["DifferenceReply"];
export type Entry = Schemas["EntryReply"];
export type Match = Schemas["MatchReply"];
export type Revision = Schemas["RevisionReply"];
export type Summary = Schemas["SummaryReply"];
export type Tool = Schemas["ToolReply"];
export type ToolResult = Schemas["ToolResultReply"];
export type WorkspaceInfo = Schemas["WorkspaceInfoReply"];
export type Written = Schemas["WrittenReply"];
