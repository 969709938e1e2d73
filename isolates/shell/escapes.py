"""Backslash escapes, as $'...', echo -e, tr and their kin read them."""

import re

from isolates.shell import codec
from isolates.shell.errors import Unsupported

LETTERS = dict(zip("abefnrtv\\", "\a\b\x1b\f\n\r\t\v\\", strict=True))
_ESCAPE = re.compile(
    r"\\(?:([0-7]{1,3})|x([0-9A-Fa-f]{1,2})|u([0-9A-Fa-f]{1,4})|U([0-9A-Fa-f]{1,8})|(.))", re.S
)


def expand(text: str, also: str = "") -> str:
    """A backslash merely quotes the characters in `also`."""

    def replace(found: re.Match[str]) -> str:
        octal, hexadecimal, short, long, other = found.groups()
        if other is None and (wide := short or long):
            if int(wide, 16) > 0x10FFFF or 0xD800 <= int(wide, 16) < 0xE000:
                raise Unsupported(f"the escape {found[0]}")
            return chr(int(wide, 16))
        if other is None:
            return codec.text(bytes([int(octal, 8) & 255 if octal else int(hexadecimal, 16)]))
        if other == "c":
            raise Unsupported("the escape \\c here")
        return other if other in also else LETTERS.get(other, found[0])

    return codec.text(codec.raw(_ESCAPE.sub(replace, text))) if "\\" in text else text


def ansi_c(text: str) -> str:
    return expand(text.replace("\\E", "\\e") if "\\\\" not in text else text, "'\"?").split("\0")[0]
