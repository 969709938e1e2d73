"""sed. bashkit's misreads \\n in added text and \\x escapes, and cannot edit Latin-1."""

import re
from collections import deque
from collections.abc import AsyncIterator

from isolates.shell import codec, escapes, patterns
from isolates.shell.commands.sed_script import Address, Instruction, Parser, Replacement
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.process import Process
from isolates.shell.usage import Args, command

_LISTED = {ord(value): f"\\{letter}" for letter, value in escapes.LETTERS.items() if letter != "e"}
_Line = tuple[str, bool, str]  # A line is its text, whether it has an end, and its file.


def _files(args: Args) -> list[str]:
    return args.operands if args.has("e", "f") else args.operands[1:]


def _inputs(args: Args) -> list[str]:
    return [*args.all("f"), *(_files(args) or ["-"])]


class _Input:
    """Reads ahead only when asked whether a line is the last, so that output stays live."""

    def __init__(self, p: Process, paths: list[str], end: bytes) -> None:
        self._batches = self._read(p, paths, end)
        self.lines: deque[_Line] = deque()

    async def _read(self, p: Process, paths: list[str], end: bytes) -> AsyncIterator[list[_Line]]:
        for path in paths:
            with p.continue_on_error():
                async for block in p.blocks(path, end):
                    *whole, rest = p.text(block).split(end.decode())
                    lines = [(line, True, path) for line in whole]
                    yield [*lines, (rest, False, path)] if rest else lines

    async def has_more(self) -> bool:
        if not self.lines:
            self.lines += await anext(self._batches, [])
        return bool(self.lines)


def _expand(replacement: Replacement, match: patterns.Match) -> str:
    pieces, mode, once = [], "E", ""
    for part in replacement:
        if isinstance(part, tuple):
            mode, once = (part[0], once) if part[0].isupper() else (mode, part[0])
            continue
        text = match[part] or "" if isinstance(part, int) else part
        if mode != "E":
            text = _cased(text, mode)
        if once and text:
            text, once = _cased(text[0], once.upper()) + text[1:], ""
        pieces.append(text)
    return "".join(pieces)


def _cased(text: str, mode: str) -> str:
    changed = [c.upper() if mode == "U" else c.lower() for c in text]
    return "".join(new if len(new) == 1 else old for old, new in zip(text, changed, strict=True))


class _Editor:
    def __init__(self, p: Process, script: list[Instruction], is_quiet: bool) -> None:
        self._p, self._script, self._is_quiet = p, script, is_quiet
        self._end = "\0" if "z" in p.args else "\n"
        self._hold, self._hold_has_end = "", True
        self._owes_end = False  # The last line that was printed had none.
        self._last_regex: patterns.Pattern | None = None
        self._looks_ahead = any(a.kind == "last" for it in script for a in it.addresses)
        self.exit_status: int | None = None

    def _emit(self, text: str, has_end: bool = True) -> None:
        self._output.append((self._end if self._owes_end else "") + text + self._end * has_end)
        self._owes_end = not has_end

    def _add(self, text: str) -> None:
        self._output.append((self._end if self._owes_end else "") + text)
        self._owes_end = False

    def _add_appended(self) -> None:
        for text in self._appended:
            self._add(text)
        self._appended.clear()

    def _next_line(self) -> str:
        self._add_appended()
        text, self._has_end, self._path = self._input.lines.popleft()
        self._number += 1
        self._has_replaced = False
        return text

    async def run(self, paths: list[str], in_place: bool) -> bytes:
        self._input = source = _Input(self._p, paths, self._end.encode())
        self._output: list[str] = []
        self._appended: list[str] = []
        self._number, self._owes_end = 0, False
        for it in self._script:
            starts_open = any(a.kind == "line" and not a.first for a in it.addresses[:1])
            it.range_end, it.has_opened = 0 if starts_open else None, starts_open
        while self.exit_status is None:
            if not source.lines:
                if not in_place:
                    self._p.write(self._take_output())
                if not await source.has_more():
                    break
            self._space = self._next_line()
            await self._cycle()
            self._add_appended()
        return self._take_output()

    def _take_output(self) -> bytes:
        text, self._output = "".join(self._output), []
        return codec.raw(text)

    async def _cycle(self) -> None:
        script, at = self._script, 0
        while at < len(script):
            it, at = script[at], at + 1
            if self._looks_ahead and not self._input.lines:
                await self._input.has_more()
            name = it.name
            if (not it.addresses or self._selects(it)) == it.is_negated:
                at = it.number if name == "{" else at
            elif name == "s":
                self._substitute(it)
            elif name in "btT":
                at = it.number if name == "b" or self._has_replaced == (name == "t") else at
                self._has_replaced &= name == "b"
            elif name in "nN":
                if not await self._input.has_more():
                    break
                if name == "n" and not self._is_quiet:
                    self._emit(self._space, self._has_end)
                self._space = (self._space + self._end if name == "N" else "") + self._next_line()
            elif name == "D" and self._end in self._space:
                self._space, at = self._space.partition(self._end)[2], 0
            elif name in "cdDqQ":
                if name == "c" and (it.range_end is None or it.is_negated):
                    self._add(it.text)
                self.exit_status = it.number if name in "qQ" else None
                if name == "Q":
                    self._appended.clear()
                if name != "q":
                    return
                self._appended.append("")  # GNU ends the last line here, even if it had no end.
                break
            else:
                await self._act(it)
        if not self._is_quiet:
            self._emit(self._space, self._has_end)

    async def _act(self, it: Instruction) -> None:
        space, end = self._space, self._end
        match it.name:
            case "p":
                self._emit(space, self._has_end)
            case "P":
                self._emit(space.partition(end)[0], self._has_end or end in space)
            case "a":
                self._appended.append(it.text)
            case "i":
                self._add(it.text)
            case "=" | "F":
                self._add(f"{self._number if it.name == '=' else self._path}\n")
            case "l":
                self._add(_listed(space))
            case "r" if it.text.startswith("/dev/") or self._p.files.try_stat(it.text):
                self._appended.append(codec.text(await self._p.read(it.text)))
            case "w":
                if it.text == "/dev/stdout" and "i" not in self._p.args:
                    self._p.write(self._take_output())
                self._p.save(it.text, codec.raw(space + end * self._has_end), append=True)
            case "y":
                self._space = space.translate(it.table)
            case "z":
                self._space = ""
            case "h":
                self._hold, self._hold_has_end = space, self._has_end
            case "H":
                self._hold, self._hold_has_end = self._hold + end + space, self._has_end
            case "g":
                self._space, self._has_end = self._hold, self._hold_has_end
            case "G":
                self._space, self._has_end = space + end + self._hold, self._hold_has_end
            case "x":
                self._space, self._hold = self._hold, space
                self._has_end, self._hold_has_end = self._hold_has_end, self._has_end

    def _pattern(self, wanted: patterns.Pattern | None) -> patterns.Pattern:
        self._last_regex = wanted or self._last_regex
        if self._last_regex is None:
            raise Failure("no previous regular expression", 1)
        return self._last_regex

    def _matches(self, address: Address) -> bool:
        if address.kind == "regex":
            return bool(self._pattern(address.regex).search(self._space))
        if address.kind == "step":
            return (
                self._number >= address.first and not (self._number - address.first) % address.step
            )
        return not self._input.lines if address.kind == "last" else self._number == address.first

    def _selects(self, it: Instruction) -> bool:
        first, last = it.addresses[0], it.addresses[-1]
        if first is last:
            return self._matches(first)
        if it.range_end is None:
            # A range also opens, once, if the line with its number was skipped.
            is_late = first.kind == "line" and first.first < self._number and not it.has_opened
            is_late &= last.kind != "line" or self._number <= last.first
            if not (is_late or self._matches(first)):
                return False
            it.has_opened = True
            it.range_end = {"line": last.first or -1, "more": self._number + last.first}.get(
                last.kind, 0
            )
            is_over = (
                self._matches(last) if last.kind == "last" else 0 != it.range_end <= self._number
            )
        else:
            if 0 < it.range_end < self._number and last.kind == "line":
                it.range_end = None
                return False
            is_over = it.range_end <= self._number if it.range_end else self._matches(last)
        if is_over:
            it.range_end = None
        return True

    def _substitute(self, it: Instruction) -> None:
        pattern, space = self._pattern(it.regex), self._space
        if not pattern.search(space):
            return
        pieces, count, at, previous_end = [], 0, 0, -1
        for match in pattern.finditer(space):
            start, end = match.span()
            goes_on = "g" in it.flags or count + 1 < it.number
            if start == end and goes_on and not space[end : end + 1].isascii():
                # GNU then moves on by one byte, into the middle of the character.
                raise Unsupported("`sed` with an empty match before a character that is not ASCII")
            if start == end == previous_end:  # An empty match may not touch the one before it.
                continue
            previous_end, count = end, count + 1
            if count >= it.number:
                pieces += [space[at:start], _expand(it.replacement, match)]
                at = end
                if "g" not in it.flags:
                    break
        if pieces:
            self._space, self._has_replaced = "".join(pieces) + space[at:], True
            if "p" in it.flags:
                self._emit(self._space, self._has_end)


def _listed(text: str) -> str:
    rows = [""]
    for byte in codec.raw(text):
        shown = _LISTED.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}")
        rows += [shown] if len(rows[-1] + shown) > 69 else [rows.pop() + shown]
    return "\\\n".join(rows) + "$\n"


async def _edit_in_place(p: Process, editor: _Editor, path: str) -> None:
    stat, suffix = p.files.stat(path), p.args.get("i")
    if not stat.is_file:
        raise Failure(f"couldn't edit {path}: not a regular file", 4)
    if re.search("[*/]", suffix):
        raise Unsupported("a backup name with * or / in `sed -i`")
    content = await editor.run([path], True)
    # A new file takes the name, as with GNU sed: other links keep the old content.
    spare = f"{path.rpartition('/')[0] or '.'}/.sed{id(editor):x}"
    p.files.write(spare, content, stat.mode, new=True)
    if suffix:
        p.files.call_on_two("rename", path, path + suffix)
    p.files.call_on_two("rename", spare, path)


@command(
    "sed",
    "n|quiet|silent e|expression= f|file= E|r|regexp-extended i|in-place? s|separate z|null-data",
    _inputs,
    error_status=2,
)
async def sed(p: Process) -> int:
    args, files = p.args, _files(p.args)
    pieces = [
        value if name == "e" else codec.text(await p.read(value)).removesuffix("\n")
        for name, value in args.given
        if name in ("e", "f")
    ]
    if not (pieces or args.operands) or ("i" in args and not files):
        raise Failure("no script, or no file to edit", 1 if "i" not in args else 4)
    source = "\n".join(pieces or args.operands[:1])
    script = Parser(source, "E" in args).script()
    for it in script:
        groups = max((part for part in it.replacement if isinstance(part, int)), default=0)
        if it.regex and groups > it.regex.groups:
            raise Failure(f"invalid reference \\{groups} on `s' command's RHS", 1)
        if it.name == "w":
            p.save(it.text)
    editor = _Editor(p, script, "n" in args or source.partition("\n")[0] == "#n")
    for group in [[path] for path in files] if args.has("i", "s") and files else [files or ["-"]]:
        if editor.exit_status is None and "i" in args:
            with p.continue_on_error():
                await _edit_in_place(p, editor, group[0])
        elif editor.exit_status is None:
            p.write(await editor.run(group, False))
    return editor.exit_status or p.status
