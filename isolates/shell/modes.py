"""Permission bits, as chmod reads them and ls shows them."""

import re
import stat as bits
from functools import reduce
from operator import or_

from isolates.shell.errors import Failure
from isolates.shell.link import DEVICE, Stat
from workspaces.store.nodes import DIRECTORY, FILE, SYMLINK

UMASK = 0o022
_WHO = {"u": 0o4700, "g": 0o2070, "o": 0o1007, "a": 0o7777}
_WHAT = {"r": 0o444, "w": 0o222, "x": 0o111, "s": 0o6000, "t": 0o1000}
_CLAUSE = re.compile(r"([ugoa]*)((?:[-+=](?:[ugo]|[rwxXst]*))+)")
_TYPES = {FILE: bits.S_IFREG, DIRECTORY: bits.S_IFDIR, SYMLINK: bits.S_IFLNK, DEVICE: bits.S_IFCHR}


def _union(table: dict[str, int], letters: str) -> int:
    return reduce(or_, (table.get(letter, 0) for letter in letters), 0)


def changed(spelling: str, mode: int, is_dir: bool, umask: int = UMASK) -> int:
    if re.fullmatch("0*[0-7]{1,4}", spelling):
        return int(spelling, 8) | (mode & 0o6000 if is_dir and len(spelling) < 5 else 0)
    for clause in spelling.split(","):
        if not (found := _CLAUSE.fullmatch(clause)):
            raise Failure(f"invalid mode: '{spelling}'")
        who = _union(_WHO, found[1])
        for operator, letters in re.findall("([-+=])([^-+=]*)", found[2]):
            value = _union(_WHAT, letters)
            if letters in ("u", "g", "o"):
                value = (mode >> 3 * "ogu".index(letters) & 7) * 0o111
            if "X" in letters and (is_dir or mode & 0o111):
                value |= 0o111
            value &= who or ~umask
            if operator == "=":
                mode &= ~(who or 0o7777) | (0o6000 if is_dir else 0)
            mode = mode & ~value if operator == "-" else mode | value
    return mode


def shown(stat: Stat) -> str:
    return bits.filemode(_TYPES[stat.kind] | stat.mode)
