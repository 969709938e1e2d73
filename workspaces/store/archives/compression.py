"""Decompresses untrusted data in bounded memory. Streams may follow one another, as pigz, pbzip2
and pzstd write them."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable
from typing import IO, Any

import zstandard

from workspaces.store.archives.members import unreadable

# This is enough for `xz -9`, `zstd --ultra -22` and `zstd --long`.
_WINDOW_BYTES = 128 << 20
_READ_BYTES = 64 << 10
_MARKS = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd starts with a skippable frame.
}

Read = Callable[[int], bytes]


def compression_of(start: bytes) -> str | None:
    return next((name for name, mark in _MARKS.items() if re.match(mark, start)), None)


def decompressed(file: IO[bytes], compression: str) -> Read:
    """The function gives as many bytes as it is asked for, or fewer at the end."""
    if compression == "gzip":
        return gzip.GzipFile(fileobj=file, mode="rb").read
    if compression == "bzip2":
        return bz2.BZ2File(file).read
    return io.BufferedReader(_Xz(file) if compression == "xz" else _Zstd(file)).read


def _needs_too_much(what: str, option: str) -> Exception:
    most = _WINDOW_BYTES >> 20
    return unreadable(f"its {what} is larger than {most} MiB. Compress it with {option} or less")


class _Xz(io.RawIOBase):
    """LZMAFile has no memory limit, and stops without a word at the padding between streams."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._start_stream()

    def _start_stream(self) -> None:
        self._stream = lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=_WINDOW_BYTES + (1 << 20))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            given = b""
            if self._stream.eof:
                given = self._stream.unused_data
                while not (given := given.lstrip(b"\0")):
                    if not (given := self._file.read(_READ_BYTES)):
                        return 0
                self._start_stream()
            elif self._stream.needs_input and not (given := self._file.read(_READ_BYTES)):
                raise EOFError("the xz stream has no end")
            try:
                data = self._stream.decompress(given, len(buffer))
            except lzma.LZMAError as error:
                if "Memory usage limit" in str(error):
                    raise _needs_too_much("xz dictionary", "xz -9") from error
                raise
        buffer[: len(data)] = data
        return len(data)


class _Zstd(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        limited = zstandard.ZstdDecompressor(max_window_size=_WINDOW_BYTES)
        self._stream = limited.stream_reader(file, read_across_frames=True, closefd=False)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except zstandard.ZstdError as error:
            if "too much memory" in str(error):
                raise _needs_too_much("zstd window", "--long=27") from error
            raise
