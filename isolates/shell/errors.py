"""The ways in which a command does not succeed, or is not tried."""

import errno
import os


class Unsupported(Exception):
    """The shell cannot be sure of the answer that bash would give. This ends the execution, because
    a script could hide a mere exit code. The message completes "The shell lacks ..."."""


class Failure(Exception):
    """GNU's command has this error too. The status defaults to the command's usual one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class FileError(Failure):
    def __init__(self, code: str, path: str) -> None:
        self.code = code
        self.reason = os.strerror(getattr(errno, code, errno.EIO))
        super().__init__(f"{path}: {self.reason}")
