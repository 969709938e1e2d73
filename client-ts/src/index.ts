export { Deskhand } from "./client.js";
export {
  Conflict,
  Denied,
  DeskhandError,
  Exists,
  Expired,
  FileError,
  FileNotFound,
  Invalid,
  IsADirectory,
  NotADirectory,
  NotFound,
  Unauthenticated,
  Unavailable,
  Unreachable,
} from "./errors.js";
export { CommandFailed, Result } from "./results.js";

export type { Container } from "./container.js";
export type { ExecOptions, Execution, Output, Signal, StreamOptions } from "./executions.js";
export type {
  Files,
  FindOptions,
  GrepOptions,
  ReadOptions,
  TransferOptions,
  WriteOptions,
} from "./files.js";
export type { ByteStream, List } from "./streams.js";
export type { NewSettings } from "./team.js";
export type { ClientOptions } from "./transport.js";
export type * from "./types.js";
export type { Content } from "./uploads.js";
export type { Span, State, Workspace } from "./workspace.js";
