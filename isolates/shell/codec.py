"""bashkit holds text as Rust strings, and would turn any other byte into U+FFFD.

So each byte that is not UTF-8 goes in as a private-use character and comes out as itself.
Characters of that range go in as their bytes, so the round trip is exact.
"""

import codecs
import re

from isolates.shell.errors import Unsupported
from primitives import paths

text, raw = paths.text, paths.raw  # Outside bashkit, such bytes are surrogate escapes.

_BYTE = 0x10FF00  # A byte's character is this plus its value.
SCRIPT = "\U0010fef0"  # This ends the path of a file that is about to be sourced.
HOLD = "\U0010fef1"  # This ends the path of a file as it is opened for a block's output.
RELEASE = "\U0010fef2"  # This ends that path as the output is written.

_BINARY_BYTES = 4096  # From this size on, data with a NUL takes a faster way.
_EVERY_HIGH_BYTE = "".join(chr(byte if byte < 128 else _BYTE + byte) for byte in range(256))
_PREFIX = b"\xf4\x8f"
_OURS = re.compile(rb"\xf4\x8f(?:\xbb[\xb0-\xbf]|[\xbc-\xbf][\x80-\xbf])")
_UNFINISHED = re.compile(rb"\xf4(?:\x8f[\xbb-\xbf]?)?\Z")
_INVALID = re.compile("[\udc80-\udcff]")
_REPLACEMENT = "\ufffd".encode()
# bashkit refuses these in a path.
_BAD_IN_NAMES = re.compile("[\x00-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")

_has_seen_replacement = False


def _to_private_use(data: bytes) -> str:
    return "".join(chr(_BYTE + byte) for byte in data)


def _is_text(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def inward(data: bytes) -> bytes:
    global _has_seen_replacement
    if data.isascii():
        return data
    if len(data) >= _BINARY_BYTES and b"\0" in data and not _is_text(data):
        return codecs.charmap_decode(data, "strict", _EVERY_HIGH_BYTE)[0].encode()  # type: ignore[arg-type]
    _has_seen_replacement |= _REPLACEMENT in data
    if _PREFIX in data:
        data = _OURS.sub(lambda found: _to_private_use(found[0]).encode(), data)
    data = data.decode(errors="surrogateescape").encode(errors="surrogatepass")
    return data.replace(b"\xed\xb2", b"\xf4\x8f\xbe").replace(b"\xed\xb3", b"\xf4\x8f\xbf")


def _from_private_use(found: re.Match[bytes]) -> bytes:
    number = ord(found[0].decode()) - _BYTE
    return bytes([number]) if number >= 0 else b""


def outward(data: bytes) -> bytes:
    if data.isascii():
        return data
    if not _has_seen_replacement and _REPLACEMENT in data:
        raise Unsupported("a way to keep computed bytes that are not UTF-8 in a variable")
    if _PREFIX not in data:
        return data
    # A binary file has become only ASCII and private-use characters, whose low bytes are its own.
    characters = data.decode(errors="ignore")
    private = data.count(_PREFIX + b"\xbe") + data.count(_PREFIX + b"\xbf")
    if len(data) - len(characters) == 3 * private and _is_text(data):
        return codecs.utf_32_le_encode(characters)[0][::4]
    return _OURS.sub(_from_private_use, data)


def has_invalid(escaped: str) -> bool:
    return not escaped.isascii() and bool(_INVALID.search(escaped))


def word_in(word: str) -> str:
    return word if word.isascii() else inward(raw(word)).decode()


def word_out(word: str) -> str:
    return word if word.isascii() else text(outward(word.encode()))


def name_in(name: str) -> str:
    return _BAD_IN_NAMES.sub(lambda found: _to_private_use(found[0].encode()), word_in(name))


class Inward:
    """Converts a stream, which may be cut in the middle of a character."""

    _convert = staticmethod(inward)

    def __init__(self) -> None:
        self.held = b""

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        data = self.held + data
        end = len(data) if last else self._whole(data)
        self.held = data[end:]
        return self._convert(data[:end])

    def _whole(self, data: bytes) -> int:
        tail = data[-3:]
        return len(data) - len(tail) + codecs.utf_8_decode(tail, "ignore", False)[1]


class Outward(Inward):
    _convert = staticmethod(outward)

    def _whole(self, data: bytes) -> int:
        return len(data) - (len(found[0]) if (found := _UNFINISHED.search(data[-3:])) else 0)
