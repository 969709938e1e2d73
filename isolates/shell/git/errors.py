"""The ways in which git fails."""

import struct
import zlib

from dulwich import errors, pack

# dulwich raises any of these when a pack, an object or a server's reply is malformed.
MALFORMED = (
    AssertionError,
    LookupError,
    OverflowError,
    ValueError,
    errors.ApplyDeltaError,
    errors.ChecksumMismatch,
    errors.FileFormatException,
    pack.UnresolvedDeltas,
    struct.error,
    zlib.error,
)


class GitError(Exception):
    """Its text is printed as it stands, and the command exits with its status."""

    def __init__(self, text: str, status: int) -> None:
        super().__init__(text)
        self.status = status


def fatal(message: str) -> GitError:
    return GitError(f"fatal: {message}", 128)


def error(message: str, status: int = 1) -> GitError:
    return GitError(f"error: {message}", status)
