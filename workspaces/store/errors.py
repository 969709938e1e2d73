"""The one error type that callers are meant to see."""

from typing import Any

from workspaces.store import paths

_MEANINGS = {
    "EEXIST": "already exists",
    "EISDIR": "is a directory",
    "ENOENT": "does not exist",
    "ENOTDIR": "is not a directory",
    "ENOTEMPTY": "is a directory that is not empty",
}


class DeskhandError(Exception):
    """A refusal or failure with an errno-style code, and a message that is safe to show."""

    def __init__(self, code: str, message: str, path: bytes | None = None, **more: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.path = path
        self.more = more  # Further fields for the reply.

    def as_json(self) -> dict[str, Any]:
        body = {"code": self.code, "message": self.message, **self.more}
        if self.path is not None:
            body["path"] = paths.absolute(self.path)
        return body


def path_error(code: str, path: bytes) -> DeskhandError:
    return DeskhandError(code, f"{paths.absolute(path)} {_MEANINGS[code]}.", path)
