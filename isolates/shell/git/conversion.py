"""Line ends, between a blob and its file."""

import re
from collections.abc import Callable

from isolates.shell.errors import Unsupported
from isolates.shell.git.rules import Settings

_CONTROLS = bytes({*range(32), 127} - {*b"\b\t\n\f\r\033"})


def _looks_like_text(data: bytes) -> bool:
    if b"\0" in data or data.count(b"\r") != data.count(b"\r\n"):
        return False
    printable = len(data.translate(None, _CONTROLS))
    return printable >> 7 >= len(data) - printable


def _kind(settings: Settings) -> str | bool:
    """False, True or "auto"."""
    for name in ("ident", "working-tree-encoding", "crlf"):
        if settings.get(name):
            raise Unsupported(f"git's attribute `{name}`")
    text = settings.get("text")
    return bool(settings.get("eol")) if text is None else text


def to_blob(data: bytes, settings: Settings, staged: Callable[[], bytes]) -> bytes:
    if not (kind := _kind(settings)) or b"\r\n" not in data:
        return data
    if kind == "auto" and (not _looks_like_text(data) or b"\r\n" in staged()):
        return data
    return data.replace(b"\r\n", b"\n")


def to_file(data: bytes, settings: Settings) -> bytes:
    if not (kind := _kind(settings)) or settings.get("eol") != "crlf":
        return data
    if kind == "auto" and (b"\r" in data or not _looks_like_text(data)):
        return data
    return re.sub(rb"(?<!\r)\n", b"\r\n", data)
