"""The one error type that callers are meant to see."""

import errno
from typing import Any

from primitives import paths

_MEANINGS = {
    "EEXIST": "already exists",
    "EISDIR": "is a directory",
    "ENOENT": "does not exist",
    "ENOTDIR": "is not a directory",
    "ENOTEMPTY": "is a directory that is not empty",
}


class DeskhandError(Exception):
    """A refusal or failure has an errno-style code, and a message that is safe to show."""

    def __init__(self, code: str, message: str, path: bytes | None = None, **more: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.path = path
        self.more = more  # The reply gets these fields too.

    def as_json(self) -> dict[str, Any]:
        body = {"code": self.code, "message": self.message, **self.more}
        if self.path is not None:
            body["path"] = paths.absolute(self.path)
        return body


def path_error(code: str, path: bytes) -> DeskhandError:
    return DeskhandError(code, f"{paths.absolute(path)} {_MEANINGS[code]}.", path)


def disk_full() -> DeskhandError:
    return DeskhandError("ENOSPC", "The server's disk is full.")


def is_disk_full(error: BaseException | None) -> bool:
    """Recognises the error of a file, SQLite or PostgreSQL, also as the cause of another."""
    return error is not None and (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(error, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
        or getattr(error, "sqlstate", None) == "53100"
        or is_disk_full(error.__cause__)
    )
