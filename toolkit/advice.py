"""What a model should do next about an error. The services' messages know nothing of tools."""

import difflib
import json
import re
import unicodedata
from contextlib import suppress
from dataclasses import replace

from execution.services import container_files
from primitives import paths
from primitives.errors import DeskhandError
from toolkit.definition import SKIPPED, Context, quoted, truncate
from workspaces.models import Scope
from workspaces.services import reading

_LISTED = 3
_MESSAGE_BYTES = 8000
_COMPARED = 2000  # It looks at this many names of a directory.
_ASK = "Trying again will not help: tell the person."
_DELETE = "Delete what you no longer need, or tell the person."
_NEXT = {
    "EISDIR": "Name a file in it: ls shows them.",
    "ENOTDIR": "If it is a file, use read, or else check the path with ls.",
    "ENOTEMPTY": "To delete it with all that is in it, set recursive.",
    "ELOOP": "Look at the link with ls.",
    "ENAMETOOLONG": "Use a shorter path.",
    "EROFS": "Write somewhere else in /workspace.",
    "EEXPIRED": "It cannot be had any more.",
    "EDQUOT": "If you cannot make room, tell the person.",
    "EAGAIN": "Wait a few seconds, and call again.",
    "EUNAVAILABLE": "Call again in a while. If it stays so, tell the person.",
    "EAUTH": _ASK,
    "ENOSPC": _ASK,
    "EINTERNAL": "Call once more. If it stays so, tell the person.",
}
# These errors share a code with others, and are told apart by their words.
_BY_WORDS = {
    "There is no execution": "Give the whole id from exec's reply. processes lists those that run.",
    "There is no background job": "processes lists those that run.",
    "is not among the changes": "diff lists them.",
    "is outside /workspace": "Stay within /workspace.",
    "leads outside": "Stay within /workspace, or give the absolute path of a file outside it.",
    "needs the scope": _ASK,
    "A workspace may hold at most": _DELETE,
    "The team may store": _DELETE,
    "cannot go back to before": "Set on_conflict to skip, which leaves it as it is.",
    "cannot be moved or removed": _ASK,
}


def message(context: Context, error: DeskhandError) -> str:
    advice = next((one for words, one in _BY_WORDS.items() if words in error.message), "")
    if error.code == "ENOENT" and error.path and not advice:
        near = _near(context, error.path) if context.actor.has(Scope.READ) else []
        advice = f"Did you mean {' or '.join(near)}?" if near else "Look for it with find or ls."
    if error.code == "EROFS" and error.path is None:  # A backend has refused, and not a path.
        advice = "Use a backend that is not read-only, or tell the person."
    whole = f"{error.message} {advice or _NEXT.get(error.code, '')}".rstrip()
    return truncate(whole, _MESSAGE_BYTES)


def _folded(name: bytes) -> str:
    """Names that look alike fold alike, such as those of macOS's screenshots."""
    plain = unicodedata.normalize("NFKC", paths.text(name)).casefold()
    return plain.translate(str.maketrans("\u2018\u2019\u2013", "''-")).strip()


def _shown(path: bytes, typed: bytes) -> str:
    """Where the difference cannot be seen, escapes spell the name out."""
    is_hidden = not path.isascii() and _folded(path) == _folded(typed)
    return json.dumps(paths.absolute(path)) if is_hidden else quoted(path)


def _near(context: Context, path: bytes) -> list[str]:
    """Looks for a close name where the path breaks off, and then for its last name elsewhere. Both
    are ordinary listings, with their gates and events."""
    found: list[bytes] = []
    with suppress(DeskhandError):
        source = container_files.locate(context.actor, context.workspace, path, follow=False)
        above, name = paths.split(source.path)
        page, rest = None, list[bytes]()
        while page is None:
            try:
                folder = replace(source, path=above or b"/" * paths.is_outside(source.path))
                page = reading.list_directory(context.actor, folder, _COMPARED)
            except DeskhandError as error:
                if error.code != "ENOENT" or len(rest) > _LISTED:
                    raise
                rest.insert(0, name)
                above, name = paths.split(above)
        others = [one.path for one in page.results if one.node.is_dir or not rest]
        names = {_folded(paths.split(one)[1]): one for one in others if one != source.path}
        close = difflib.get_close_matches(_folded(name), names, _LISTED, 0.75)
        found = [b"/".join([names[one], *rest]) for one in close]
        if close[:1] == [_folded(name)]:
            found = found[:1]
        elif not paths.is_outside(source.path):
            whole = reading.Source(context.workspace, b"", page.revision)  # It loads no mounts.
            glob = re.sub(rb"[*?\[{\\]", rb"\\\g<0>", paths.split(path)[1])
            skipped = list(map(str.encode, SKIPPED))
            moved = reading.find(context.actor, whole, _LISTED, pattern=[glob], exclude=skipped)
            found = [one.path for one in moved.results if one.path != source.path] + found
    return [_shown(one, path) for one in list(dict.fromkeys(found))[:_LISTED]]
