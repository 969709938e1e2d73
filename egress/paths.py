"""Works out which path a server will act on, as far as servers agree about that."""

import re
from functools import lru_cache
from urllib.parse import quote, unquote_to_bytes

_MAX_LENGTH = 8192
_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")
_STILL_ENCODED = re.compile(rb"%u?[0-9a-f]{2}", re.I)
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_DOTS_IN_DISGUISE = re.compile(rb"\.\.?(;.*|[ .]*)", re.S)  # Tomcat and Windows take these as dots.


def normalise(path: str) -> str:
    """Removes dot segments and doubled slashes. Raises ValueError where servers would differ."""
    if len(path) > _MAX_LENGTH:
        raise ValueError(f"more than {_MAX_LENGTH} characters")
    kept: list[str] = []
    plain = b""
    for segment in path.split("/"):
        plain = _decoded(segment)
        if plain == b"..":
            del kept[-1:]
        elif plain not in (b"", b"."):
            kept.append(quote(segment, safe="%!$&'()*+,;=:@"))
    is_directory = bool(kept) and plain in (b"", b".", b"..")
    return "/" + "/".join(kept) + "/" * is_directory


def _decoded(segment: str) -> bytes:
    plain = unquote_to_bytes(segment)
    if _STRAY_PERCENT.search(segment):
        raise ValueError("a % that starts no escape")
    if _CONTROL.search(plain):
        raise ValueError("a control character")
    if b"/" in plain or b"\\" in plain:
        raise ValueError("an encoded slash or a backslash")
    if _STILL_ENCODED.search(plain):
        raise ValueError("an escape that is encoded twice")
    if plain not in (b".", b"..") and _DOTS_IN_DISGUISE.fullmatch(plain):
        raise ValueError("a disguised dot segment")
    try:
        plain.decode()
    except UnicodeDecodeError:
        raise ValueError("bytes that are not UTF-8") from None
    return plain


def is_below(path: str, prefix: str, *, loosely: bool = False) -> bool:
    """Compares normalised paths by whole segments. `loosely` is for deny rules, and covers servers
    that ignore case or `;parameters`."""
    wanted = _of_prefix(prefix, loosely)
    return _of_path(path, loosely)[: len(wanted)] == wanted


def _segments(path: str, loosely: bool) -> list[str]:
    segments = unquote_to_bytes(path).decode().split("/")
    if loosely:
        segments = [one.partition(";")[0].rstrip(". ").casefold() for one in segments]
    return [one for one in segments if one]


# A path is compared with all rules of its host in a row, while a prefix recurs across requests.
_of_path, _of_prefix = lru_cache(2)(_segments), lru_cache(4096)(_segments)
