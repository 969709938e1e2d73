/** What the client throws. Test for a kind with `instanceof`, or for one cause by its `code`. */

import type { Schemas } from "./types.js";

export type Details = Schemas["ProblemReply"] & {
  /** The server asked for a pause of this many seconds. */
  retry_after?: number;
  /** `exec` and `start` name their execution, which may be running. */
  execution?: string;
  [more: string]: unknown;
};

export class DeskhandError extends Error {
  readonly code: string;
  readonly path: string | undefined;

  /** `details` is the API's whole error, and `status` is undefined unless the server answered. */
  constructor(
    readonly details: Details,
    readonly status?: number,
    options?: ErrorOptions,
  ) {
    const { code, message, path } = details;
    super(!path || message.includes(path) ? message : `${path}: ${message}`, options);
    this.name = new.target.name;
    this.code = code;
    this.path = path;
  }
}

/** The request is wrong, or past a limit. */
export class Invalid extends DeskhandError {}
/** The token is missing, unknown, expired or revoked. */
export class Unauthenticated extends DeskhandError {}
/** The token lacks a scope, or the path is read-only or outside /workspace. */
export class Denied extends DeskhandError {}
/** It does not exist, or the token may not see it. */
export class NotFound extends DeskhandError {}
export class FileNotFound extends NotFound {}
/** The workspace is not as the request expects. `details` may name the `paths`. */
export class Conflict extends DeskhandError {}
export class Exists extends Conflict {}
export class IsADirectory extends DeskhandError {}
export class NotADirectory extends DeskhandError {}
/** `code` says which of the other file errors it is. */
export class FileError extends DeskhandError {}
/** The revision, the output or the held changes are no longer kept. */
export class Expired extends DeskhandError {}
/** The server is too busy, or lacks a part. */
export class Unavailable extends DeskhandError {}
/** No whole answer came. Unless the code is ECONNREFUSED, a change may have been made. */
export class Unreachable extends Unavailable {}

const KINDS: [typeof DeskhandError, string][] = [
  [Invalid, "EINVAL E2BIG ERANGE EMETHOD"],
  [Unauthenticated, "EAUTH"],
  [Denied, "EACCES EROFS"],
  [NotFound, "ENOENT"],
  [Conflict, "ECONFLICT EPRECONDITION EBUSY"],
  [Exists, "EEXIST"],
  [IsADirectory, "EISDIR"],
  [NotADirectory, "ENOTDIR"],
  [FileError, "ENOTEMPTY ELOOP ENAMETOOLONG EFBIG EDQUOT ENOSPC EIO"],
  [Expired, "EEXPIRED"],
  [Unavailable, "EAGAIN EUNAVAILABLE ENOIMAGE"],
  [Unreachable, "ECONNREFUSED ECONNRESET"],
];

export function errorFrom(details: Details, status?: number, options?: ErrorOptions) {
  const found = KINDS.find(([, codes]) => codes.split(" ").includes(details.code));
  const Kind = details.code === "ENOENT" && details.path ? FileNotFound : found?.[0];
  return new (Kind ?? DeskhandError)(details, status, options);
}

export function error(code: string, message: string, options?: ErrorOptions): DeskhandError {
  return errorFrom({ code, message }, undefined, options);
}
