"""Text for people to read, in which nothing is hidden or reordered."""

import re

# Controls, marks that reorder what follows them, and bytes that were not UTF-8.
_HIDDEN = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff]")


def _mark(found: re.Match[str]) -> str:
    code = ord(found[0])
    if code < 32:
        return chr(0x2400 + code)
    return f"\\x{code & 255:02x}" if 0xDC80 <= code <= 0xDCFF else f"<U+{code:04X}>"


def visible(line: str | bytes) -> str:
    text = line.decode(errors="surrogateescape") if isinstance(line, bytes) else line
    return _HIDDEN.sub(_mark, text)


def size(count: int) -> str:
    amount = float(count)
    for unit in ("B", "KiB", "MiB", "GiB"):
        if amount < 1024 or unit == "GiB":
            break
        amount /= 1024
    return f"{amount:.{1 if amount < 100 and unit != 'B' else 0}f}\xa0{unit}"
