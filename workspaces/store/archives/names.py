"""Reads names whose encoding an archive does not state. They are too short for a guess to be
safe, so what is not UTF-8 is refused until the caller names the encoding."""

import unicodedata
from contextlib import suppress

from primitives.errors import DeskhandError
from workspaces.store import text
from workspaces.store.text import Encoding

# With this, names keep their bytes, as on a Linux disk.
BINARY = Encoding("binary", "latin-1")

_SUGGESTED = ("CP850", "CP866", "Windows-1252", "Shift_JIS", "GBK", "Big5", "EUC-KR")
_ALPHABETS = [f"cp{number}" for number in range(1250, 1259)]
_SHOWN_CHARACTERS = 60


def named(name: str) -> Encoding:
    encoding = BINARY if name.lower() == BINARY.name else text.named(name)
    if encoding.is_wide:
        raise DeskhandError("EINVAL", f"encoding: No archive has names in {encoding.name}.")
    return encoding


def stored(raw: bytes, encoding: Encoding | None, *, is_from_windows: bool = False) -> bytes:
    """Returns the name as the workspace is to have it."""
    if raw.isascii() or encoding == BINARY:
        return raw
    try:
        name = raw.decode(encoding.codec if encoding else "utf-8")
    except UnicodeDecodeError:
        raise _refusal(raw, f"is not {encoding.name if encoding else 'UTF-8'}") from None
    if is_from_windows and not encoding and _may_be_chance(name):
        raise _refusal(raw, "may or may not be UTF-8")
    return name.encode()


def _may_be_chance(name: str) -> bool:
    """Many characters of GBK and EUC-KR are also two bytes of UTF-8, but together they seldom
    belong to one alphabet."""
    if max(name) >= "\u0800":
        return False
    for codec in _ALPHABETS:
        with suppress(UnicodeEncodeError):
            unicodedata.normalize("NFC", name[:4096]).encode(codec)
            return False
    return True


def _refusal(raw: bytes, fault: str) -> DeskhandError:
    readings = []
    for encoding in map(text.named, ("UTF-8", *_SUGGESTED)):
        with suppress(UnicodeDecodeError):
            readings.append(f"{encoding.name} gives {_excerpt(raw.decode(encoding.codec))!r}")
    return DeskhandError(
        "EINVAL",
        f"A name in the archive {fault}. Give the `encoding` of its names: "
        f"{', '.join(readings)}, and {BINARY.name} keeps the bytes.",
    )


def _excerpt(name: str) -> str:
    """Keeps the part of a long name in which encodings differ."""
    first = next((at for at, character in enumerate(name) if not character.isascii()), 0)
    return name[max(min(first, len(name) - _SHOWN_CHARACTERS), 0) :][:_SHOWN_CHARACTERS]
