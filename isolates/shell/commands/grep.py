"""grep, egrep and fgrep."""

import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import groupby

import regex

from isolates.literal_prefilter import may_contain
from isolates.shell import codec, patterns
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.link import Stat
from isolates.shell.process import Process
from isolates.shell.usage import Args, command

_OPTIONS = """
    E|extended-regexp F|fixed-strings P|perl-regexp e|regexp= f|file= i|ignore-case v|invert-match
    w|word-regexp x|line-regexp c|count l|files-with-matches L|files-without-match m|max-count=
    o|only-matching q|quiet|silent s|no-messages b|byte-offset H|with-filename h|no-filename
    n|line-number Z|null A|after-context= B|before-context= C|context= no-group-separator a|text I
    r|recursive R|dereference-recursive include= exclude= exclude-dir= color|colour? line-buffered
"""
_PLAIN = re.compile(r"[^\\.\[\]*^$+?(){}|]+")
_PERL_ONLY = re.compile(r"\\[QEvVHNzZoceg]|\\x\{|\(\*|\(\?[C|]")
_BINARY_PROBE = 96 * 1024  # GNU looks for a NUL in each buffer as it reads.


def _dialect(args: Args) -> str:
    chosen = {name for name in "EFP" if name in args}
    chosen.update({"egrep": "E", "fgrep": "F"}.get(args.name, ""))
    if len(chosen) > 1:
        raise Failure("conflicting matchers specified")
    return "".join(chosen)


def _split(args: Args) -> tuple[list[str], list[str]]:
    """Returns the patterns that were typed, and the files."""
    if args.has("e", "f"):
        return args.all("e"), args.operands
    if not args.operands:
        raise Failure("a pattern is needed")
    return args.operands[:1], args.operands[1:]


def _expression(args: Args, texts: list[str]) -> str:
    dialect = _dialect(args)
    if dialect == "P" and (len(texts) != 1 or _PERL_ONLY.search(texts[0].replace("\\\\", ""))):
        raise args.lacks("-P with this pattern")
    if len(texts) > 1 and dialect != "F" and any(re.search(r"\\[1-9]", text) for text in texts):
        raise args.lacks("with back references in several patterns")
    if dialect == "F":
        texts = [regex.escape(text) for text in texts]
    elif dialect != "P":
        texts = [patterns.translate(t, extended=dialect == "E", by_line=True) for t in texts]
    either = "|".join(texts) if texts else "(?!)"
    if "x" in args:
        return f"^(?:{either})$"
    return rf"(?<!\w)(?:{either})(?!\w)" if "w" in args else either


def _inputs(args: Args) -> list[str]:
    return [*args.all("f"), *(_split(args)[1] or ([] if args.has("r", "R") else ["-"]))]


def _longest_literal(pattern: str) -> str:
    """Returns text that every match contains, from before the first bracket. Each run loses its
    last letter, which a repeat could make optional."""
    runs = re.split(r"\\.?|[.^$*+?]", re.split(r"[][(){}]", pattern)[0])
    return "" if "|" in pattern else max(runs, key=len)[:-1]


class _Matcher:
    def __init__(self, args: Args, texts: list[str]) -> None:
        source, dialect = _expression(args, texts), _dialect(args)
        flags = regex.MULTILINE | (regex.IGNORECASE if "i" in args else 0)
        try:
            if dialect == "P":
                self.pattern = regex.compile(source, flags | regex.ASCII)
            else:  # Only -o shows which of several matches was taken.
                compile_ = patterns.compile_posix if "o" in args else regex.compile
                self.pattern = compile_(source, flags)
        except regex.error as error:
            raise Unsupported(f"a reading of this pattern ({error})") from None
        self._searches_whole_text = dialect != "P" and "\\A" not in source and "\\Z" not in source
        is_plain = len(texts) == 1 and (dialect == "F" or _PLAIN.fullmatch(texts[0]))
        is_simple = len(texts) == 1 and dialect != "P"
        literal = texts[0] if is_plain else _longest_literal(texts[0]) if is_simple else ""
        # Every match contains the literal. The prefilter can ignore case only for ASCII.
        self.literal = codec.raw(literal) if literal.isascii() or "i" not in args else b""
        self.may_match = partial(may_contain, self.literal, "i" in args)
        self.is_plain = bool(is_plain) and not args.has("w", "i")

    def numbers(self, text: str, lines: list[str]) -> set[int]:
        """Returns the numbers of the lines that match. One search of the text skips most lines."""
        search = self.pattern.search
        if not self._searches_whole_text:
            return {index for index, line in enumerate(lines) if search(line)}
        found, index, at = set(), 0, 0
        while at <= len(text) and (match := search(text, at)):
            index += text.count("\n", at, match.start())
            if search(lines[index]):
                found.add(index)
            at = text.find("\n", match.start()) + 1 or len(text) + 1
            index += 1
        return found


class _Done(Exception):
    """Raising this stops the search of a file from which nothing more can be learnt."""


class _Grep:
    def __init__(self, p: Process, matcher: _Matcher, has_names: bool) -> None:
        self._p, self._matcher, args = p, matcher, p.args
        self.has_names = has_names
        self.has_selected = False
        self._flags = {name for name, _ in args.given}
        self._listing = "q" if "q" in args else args.last_of("l", "L") or args.last_of("c")
        self._most = args.number("m", 1 << 62)
        self._before, self._after = (args.number(n, args.number("C")) for n in "BA")
        self._separates = args.has("A", "B", "C") and "no-group-separator" not in args
        self._has_printed = False

    def begin(self, name: str) -> None:
        self._name, self._count, self._number, self._offset = name, 0, 0, 0
        self._is_binary = self._hid_a_match = False
        self._waiting: deque[tuple[int, int, str]] = deque(maxlen=min(self._before, 1 << 30))
        self._context_left, self._last_printed = 0, -1

    def feed(self, block: bytes) -> None:
        flags, matcher = self._flags, self._matcher
        if self._count >= self._most and not self._context_left:
            raise _Done
        may_print = "v" in flags or self._context_left or matcher.may_match(block)
        if self._p.files.link.is_attempt and (may_print or self._count):
            self._p.text(block)  # What GNU takes for binary depends on how its reads fall.
        if "a" not in flags and not self._is_binary and b"\0" in block:
            if "I" in flags:
                self._count = 0
                raise _Done
            if block.find(b"\0") >= _BINARY_PROBE and not self._listing and may_print:
                raise Unsupported(f"GNU's guess at where {self._name} turns binary")
            self._is_binary = True
        if not (may_print or self._before):
            self._number += block.count(b"\n")
            self._offset += len(block)
            return
        if self._is_binary:
            block = block.replace(b"\0", b"\n")
        text = (codec.text(block) if matcher.is_plain else self._p.text(block)).removesuffix("\n")
        lines = text.split("\n")
        chosen = matcher.numbers(text, lines)
        if "v" in flags:
            chosen = set(range(len(lines))) - chosen
        if self._before or self._after or "b" in flags:
            self._with_context(lines, chosen)
            return
        for index in sorted(chosen):
            self._select(self._number + index + 1, 0, lines[index])
        self._number += len(lines)

    def _with_context(self, lines: list[str], chosen: set[int]) -> None:
        for index, line in enumerate(lines):
            self._number += 1
            if index in chosen and self._count < self._most:
                self._select(self._number, self._offset, line)
            elif self._context_left:
                self._context_left -= 1
                self._show(self._number, self._offset, line, "-")
            elif self._count >= self._most:
                raise _Done
            else:
                self._waiting.append((self._number, self._offset, line))
            self._offset += len(codec.raw(line)) + 1

    def _select(self, number: int, offset: int, line: str) -> None:
        self._count += 1
        self._hid_a_match |= self._is_binary and not self._listing
        if self._listing in ("q", "l", "L") or (self._is_binary and not self._listing):
            raise _Done
        if not self._listing:
            while self._waiting:
                self._show(*self._waiting.popleft(), "-")
            self._show(number, offset, line, ":")
            self._context_left = self._after
        if self._count >= self._most and not self._context_left:
            raise _Done

    def _show(self, number: int, offset: int, line: str, mark: str) -> None:
        flags = self._flags
        if self._separates and self._has_printed and number != self._last_printed + 1:
            self._p.print("--")
        self._has_printed, self._last_printed = True, number
        pieces = [(0, line)]
        if "o" in flags:
            matches = (
                self._matcher.pattern.finditer(line) if (mark == ":") != ("v" in flags) else ()
            )
            pieces = [(match.start(), match[0]) for match in matches if match[0]]
        for start, piece in pieces:
            if "a" not in flags and codec.has_invalid(piece):
                self._hid_a_match = True
                continue
            self._p.print(
                self._label(mark)
                + (f"{number}{mark}" if "n" in flags else "")
                + (f"{offset + len(codec.raw(line[:start]))}{mark}" if "b" in flags else "")
                + piece
            )

    def _label(self, mark: str) -> str:
        return self._name + ("\0" if "Z" in self._flags else mark) if self.has_names else ""

    def end(self) -> None:
        self.has_selected |= bool(self._count)
        if self._listing == ("l" if self._count else "L"):
            self._p.print(self._name, end="\0" if "Z" in self._flags else "\n")
        elif self._listing == "c":
            self._p.print(f"{self._label(':')}{self._count}")
        elif self._hid_a_match and "I" not in self._flags:
            self._p.warn(f"{self._name}: binary file matches")

    async def search(self, path: str, content: bytes | None) -> None:
        self.begin("(standard input)" if path == "-" else path)
        try:
            if content is None:
                async for block in self._p.blocks(path):
                    self.feed(block)
            elif content:
                self.feed(content)
        except _Done:
            pass
        except Failure as failure:
            _complain(self._p, failure)
            if getattr(failure, "code", "") != "EISDIR":
                return
        self.end()


def _complain(p: Process, failure: Failure) -> None:
    p.status = 2
    if "s" not in p.args:
        p.warn(str(failure))


def _is_wanted(args: Args, name: str, is_dir: bool) -> bool:
    """The last rule that matches decides. If none does, a leading --include shuts it out."""
    kinds = ("exclude-dir",) if is_dir else ("include", "exclude")
    rules = [
        (kind, glob.rstrip("/") if is_dir else glob) for kind, glob in args.given if kind in kinds
    ]
    if not rules:
        return True
    suffixes = [name, *(name[at + 1 :] for at, letter in enumerate(name) if letter == "/")]
    for kind, glob in reversed(rules):
        if any(map(patterns.wildcard(glob).fullmatch, suffixes)):
            return kind == "include"
    return rules[0][0] != "include"


def _below(p: Process, prefix: str, above: tuple[int, ...]) -> Iterator[tuple[str, bytes | None]]:
    entries: list[tuple[str, Stat]] = []
    for name, stat in p.files.scan(prefix or "."):
        try:
            stat = p.files.stat(prefix + name) if stat.is_link and "R" in p.args else stat
        except Failure as failure:
            _complain(p, failure)
        if not stat.is_link and _is_wanted(p.args, name, stat.is_dir):
            entries.append((name, stat))
    contents = p.files.read_small(prefix or ".", [name for name, stat in entries if stat.is_file])
    for name, stat in entries:
        if stat.is_file:
            yield prefix + name, next(contents)
        elif stat.ino not in above:
            yield from _below(p, f"{prefix}{name}/", (*above, stat.ino))


def _prefiltered(p: Process, prefix: str, literal: bytes) -> Iterator[tuple[str, bytes | None]]:
    found = (
        f"{prefix}{path}" for path in p.files.containing(prefix or ".", literal, "i" in p.args)
    )
    for directory, group in groupby(found, lambda path: path[: path.rfind("/") + 1]):
        names = [path.removeprefix(directory) for path in group]
        contents = p.files.read_small(directory or ".", names)
        yield from ((directory + name, next(contents)) for name in names)


def _targets(p: Process, files: list[str], literal: bytes) -> Iterator[tuple[str, bytes | None]]:
    is_recursive = p.args.has("r", "R")
    # The host can skip the files that would produce no output.
    can_prefilter = literal and not p.args.has(*"v c L R include exclude exclude-dir".split())

    def below(prefix: str, *above: int) -> Iterator[tuple[str, bytes | None]]:
        return _prefiltered(p, prefix, literal) if can_prefilter else _below(p, prefix, above)

    if is_recursive and not files:
        yield from below("")
    for path in files or ([] if is_recursive else ["-"]):
        is_stream = path == "-" or path.startswith("/dev/")
        needs_stat = not is_stream and (is_recursive or p.args.has("include", "exclude"))
        found = p.files.try_stat(path) if needs_stat else None
        if found and not _is_wanted(p.args, path, found.is_dir):
            continue
        if found and found.is_dir and is_recursive:
            yield from below(path.rstrip("/") + "/", found.ino)
        else:
            yield path, None


@command("grep egrep fgrep", _OPTIONS, _inputs, error_status=2, digits="C")
async def grep(p: Process) -> int:
    args = p.args
    if any(value not in ("", "never", "auto") for value in args.all("color")):
        raise args.lacks("--color=always")
    typed, files = _split(args)
    texts = [line for text in typed for line in text.split("\n")]
    texts += [codec.text(line) for path in args.all("f") for line in await p.lines(path)]
    walks = args.has("r", "R") and (not files or (files[0] != "-" and p.files.is_dir(files[0])))
    has_names = {"H": True, "h": False}.get(args.last_of("H", "h"), len(files) > 1 or walks)
    searcher = _Grep(p, matcher := _Matcher(args, texts), has_names)
    for path, content in _targets(p, files, matcher.literal):
        await searcher.search(path, content)
        if searcher.has_selected and "q" in args:
            return 0
        if p.is_full:
            await p.drain()
    return p.status or int(not searcher.has_selected)
