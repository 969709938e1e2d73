"""patch, for unified diffs whose hunks all fit exactly, though perhaps at another line. Any other
patch is refused before a file changes."""

import re
from collections import deque
from dataclasses import dataclass, field

from isolates.shell import codec
from isolates.shell.commands.paths import last_name, parent
from isolates.shell.errors import Unsupported
from isolates.shell.process import Process
from isolates.shell.usage import Args, command
from workspaces.store.lines import with_ends

_HUNK = re.compile(rb"@@ -([0-9]+)(?:,([0-9]+))? \+([0-9]+)(?:,([0-9]+))? @@")
_BEYOND_TEXT = re.compile(
    rb"^(?:rename |copy |old mode|new file mode (?!100644)|GIT binary|Binary files|\*\*\* )"
    rb"|^--- .*\r$",
    re.M,
)


@dataclass
class _Hunk:
    starts: list[int]
    sides: tuple[list[bytes], list[bytes]] = field(default_factory=lambda: ([], []))
    marks: bytes = b""


@dataclass
class _FilePatch:
    names: list[str | None]  # A name is None where the file does not exist.
    hunks: list[_Hunk] = field(default_factory=list)


def _name(line: bytes) -> str | None:
    name, _, date = codec.text(line[4:].rstrip(b"\n")).partition("\t")
    if name.startswith('"') or (" " in name and not date):
        raise Unsupported("`patch` on a quoted name")
    return None if name == "/dev/null" or date.startswith("1970-01-01 00:00:00") else name


def _hunk(header: re.Match[bytes], lines: deque[bytes]) -> _Hunk:
    counts = [int(header[2] or 1), int(header[4] or 1)]
    hunk = _Hunk([int(header[1]) - bool(counts[0]), int(header[3]) - bool(counts[1])])
    while [len(side) for side in hunk.sides] != counts:
        line = lines.popleft() if lines else b"?"
        mark, text = (b" ", line) if line == b"\n" else (line[:1], line[1:])
        if mark not in b" -+" or not text.endswith(b"\n"):
            raise Unsupported("`patch` on a hunk whose counts are wrong")
        if lines and lines[0].startswith(b"\\") and lines.popleft():
            text = text[:-1]
        hunk.marks += mark
        for side in {b" ": (0, 1), b"-": (0,), b"+": (1,)}[mark]:
            hunk.sides[side].append(text)
    return hunk


def _parse(text: bytes) -> list[_FilePatch]:
    lines, patches = deque(with_ends(text)), []
    while lines:
        line = lines.popleft()
        if line.startswith(b"--- ") and lines and lines[0].startswith(b"+++ "):
            patches.append(_FilePatch([_name(line), _name(lines.popleft())]))
            while lines and (header := _HUNK.match(lines[0])):
                lines.popleft()
                patches[-1].hunks.append(_hunk(header, lines))
        elif line.startswith(b"@@") or _BEYOND_TEXT.match(line):
            patches.append(_FilePatch([]))
    is_plain = all(patch.hunks for patch in patches) and not _BEYOND_TEXT.search(text)
    if not is_plain or (text and not patches):
        raise Unsupported("`patch` on anything but a plain unified diff")
    return patches


def _find_position(lines: list[bytes], hunk: _Hunk, old: int, guess: int, least: int) -> int:
    wanted = hunk.sides[old]
    before, after = (len(hunk.marks) - len(m) for m in (hunk.marks.lstrip(), hunk.marks.rstrip()))
    positions = range(least, len(lines) - len(wanted) + 1)
    # Less context on one side means that the hunk lies at that end of the file.
    if after < before or (before < after and hunk.starts[old] == 0):
        positions = positions[-1:] if after < before else positions[: int(least == 0)]
    for at in sorted(positions, key=lambda at: (abs(at - guess), -at)):
        if lines[at : at + len(wanted)] == wanted:
            return at
    raise Unsupported("`patch` with a hunk that does not fit exactly")


def _apply(content: bytes, patch: _FilePatch, old: int) -> tuple[bytes, list[str]]:
    lines, result, notes = with_ends(content), [], []
    done = offset = 0
    for number, hunk in enumerate(patch.hunks, 1):
        at = _find_position(lines, hunk, old, hunk.starts[old] + offset, done)
        result += lines[done:at]
        if offset := at - hunk.starts[old]:
            amount = f"{offset} line{'s' * (offset != 1)}"
            notes.append(f"Hunk #{number} succeeded at {len(result) + 1} (offset {amount}).")
        result += hunk.sides[1 - old]
        done = at + len(hunk.sides[old])
    return b"".join(result + lines[done:]), notes


def _target(p: Process, patch: _FilePatch) -> str:
    if p.args.operands:
        return p.args.operands[0]
    strip = p.args.number("p")
    names = {
        "/".join(n.split("/")[strip:]) if "p" in p.args else last_name(n) for n in patch.names if n
    }
    names = {name for name in names if p.files.try_stat(name)} or names
    if len(names) != 1 or not re.fullmatch(r"(?!/|.*\.\.)[\w./+-]+", name := names.pop()):
        raise Unsupported("`patch` where it is not plain which file is meant")
    return name


def _inputs(args: Args) -> list[str]:
    return args.operands[:1] + (args.all("i") or args.operands[1:] or ["-"])


@command("patch", "p|strip= i|input= R|reverse s|silent|quiet dry-run", _inputs, error_status=2)
async def patch(p: Process) -> None:
    old, planned = int("R" in p.args), {}
    for one in _parse(await p.read(_inputs(p.args)[-1])):
        path = _target(p, one)
        stat = p.files.try_stat(path, follow=False)
        if path in planned or bool(stat) != bool(one.names[old]) or (stat and not stat.is_file):
            raise Unsupported(f"`patch` where {path} is not as the patch expects")
        before = p.files.read(path) if stat else b""
        after, notes = _apply(before, one, old)
        planned[path] = stat, before, after if after or one.names[1 - old] else None, notes
    for path, (stat, before, content, notes) in planned.items():
        if "s" not in p.args:
            verb = "checking" if "dry-run" in p.args else "patching"
            p.print("\n".join([f"{verb} file {path}", *notes]))
        if "dry-run" in p.args:
            continue
        mode = stat.mode if stat else 0o644
        if notes:
            p.files.write(f"{path}.orig", before, mode)
        if stat:
            p.files.call("unlink", path)
        if content is not None:
            p.files.make_directories(parent(path))
            p.files.write(path, content, mode)
        while content is None and "/" in path and not p.files.scan(path := parent(path)):
            p.files.call("rmdir", path, False)
