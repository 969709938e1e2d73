"""What the client raises. An error about a file is also the built-in that `open` would raise."""

import errno
from typing import Any, cast


class DeskhandError(Exception):
    """`details` is the API's whole error, and `status` is None unless the server answered."""

    def __init__(self, details: dict[str, Any], status: int | None = None) -> None:
        super().__init__(details["message"])
        self.details, self.status = details, status
        self.code: str = details["code"]
        self.message: str = details["message"]
        self.path: str | None = details.get("path")
        if isinstance(also := cast(object, self), OSError):
            also.errno = getattr(errno, self.code, None)
            also.strerror, also.filename = self.message, self.path

    def __str__(self) -> str:
        is_named = not self.path or self.path in self.message
        return self.message if is_named else f"{self.path}: {self.message}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.details, self.status)


class Invalid(DeskhandError, ValueError):
    """The request is wrong, or past a limit."""


class Unauthenticated(DeskhandError):
    """The token is missing, unknown, expired or revoked."""


class Denied(DeskhandError, PermissionError):
    """The token lacks a scope, or the path is read-only or outside /workspace."""


class NotFound(DeskhandError):
    """It does not exist, or the token may not see it."""


class FileNotFound(NotFound, FileNotFoundError):
    pass


class Conflict(DeskhandError):
    """The workspace is not as the request expects. `details` may name the `paths`."""


class Exists(Conflict, FileExistsError):
    pass


class IsADirectory(DeskhandError, IsADirectoryError):
    pass


class NotADirectory(DeskhandError, NotADirectoryError):
    pass


class FileError(DeskhandError, OSError):
    """`errno` says which error it is."""


class Expired(DeskhandError):
    """The revision, the output or the held changes are no longer kept."""


class Unavailable(DeskhandError):
    """The server is too busy, or lacks a part."""


class Unreachable(Unavailable, ConnectionError):
    """No whole answer came. Unless the code is ECONNREFUSED, a change may have been made."""


class CommandFailed(DeskhandError):
    """`Result.check` raises this. `details["result"]` is the execution."""


_KINDS = {
    Invalid: "EINVAL E2BIG ERANGE EMETHOD",
    Unauthenticated: "EAUTH",
    Denied: "EACCES EROFS",
    NotFound: "ENOENT",
    Conflict: "ECONFLICT EPRECONDITION EBUSY",
    Exists: "EEXIST",
    IsADirectory: "EISDIR",
    NotADirectory: "ENOTDIR",
    FileError: "ENOTEMPTY ELOOP ENAMETOOLONG EFBIG EDQUOT ENOSPC EIO",
    Expired: "EEXPIRED",
    Unavailable: "EAGAIN EUNAVAILABLE ENOIMAGE",
    Unreachable: "ECONNREFUSED ECONNRESET",
}
_BY_CODE = {code: kind for kind, codes in _KINDS.items() for code in codes.split()}


def error(code: str, message: str, status: int | None = None, /, **more: Any) -> DeskhandError:
    is_file = code == "ENOENT" and more.get("path")
    kind = FileNotFound if is_file else _BY_CODE.get(code, DeskhandError)
    return kind({**more, "code": code, "message": message}, status)
