"""Text for people to read, in which nothing is hidden or reordered."""

import re

# These are control characters, marks that reorder text, and bytes that were not UTF-8.
_UNSEEN = "\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff"
_HIDDEN, _HIDDEN_IN_LINES = re.compile(f"[\n{_UNSEEN}]"), re.compile(f"[{_UNSEEN}]")
_NAMES = {0: "NUL", 10: "LF", 12: "FF", 13: "CR", 27: "ESC", 0xFEFF: "BOM"}


def _mark(found: re.Match[str]) -> str:
    code = ord(found[0])
    if code in _NAMES:
        return f"<{_NAMES[code]}>"
    return f"\\x{code & 255:02x}" if 0xDC80 <= code <= 0xDCFF else f"<U+{code:04X}>"


def visible(line: str | bytes) -> str:
    text = line.decode(errors="surrogateescape") if isinstance(line, bytes) else line
    return _HIDDEN.sub(_mark, text)


def visible_lines(text: str) -> str:
    return _HIDDEN_IN_LINES.sub(_mark, text)


def size(count: int) -> str:
    amount = float(count)
    for unit in ("B", "KiB", "MiB", "GiB"):
        if amount < 1024 or unit == "GiB":
            break
        amount /= 1024
    return f"{amount:.{1 if amount < 100 and unit != 'B' else 0}f}\xa0{unit}"
