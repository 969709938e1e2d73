"""Reads a sed script, as GNU sed does."""

import re
from dataclasses import dataclass, field

import regex

from isolates.shell import codec, escapes, patterns
from isolates.shell.errors import Failure, Unsupported

_LINES = re.compile(r"([0-9]+)(?:~([0-9]+))?|\+([0-9]+)|\$")
_NUMERIC_ESCAPE = r"\\(?:x[0-9A-Fa-f]{1,2}|o[0-7]{1,3}|d[0-9]{1,3})"
_IN_PATTERN = re.compile(rf"((?:{_NUMERIC_ESCAPE})+|\\[afnrtvc])|\\.", re.S)
_IN_REPLACEMENT = re.compile(
    rf"(?:\\([0-9])|(&))|\\([LUluE])|((?:{_NUMERIC_ESCAPE})+|\\[afnrtvc])|\\(.)|([^\\&]+)", re.S
)
_BRACKET = re.compile(r"\[\^?+\]?+(?>(?:\[:\w+:\]|[^]\n])*)\]")

Replacement = list[int | str | tuple[str]]  # A part is a group's number, text, or a change of case.


@dataclass
class Address:
    kind: str  # It is line, step, more, last or regex.
    first: int = 0
    step: int = 0
    regex: patterns.Pattern | None = None


@dataclass
class Instruction:
    name: str = ""
    addresses: list[Address] = field(default_factory=list)
    is_negated: bool = False
    text: str = ""  # This is text to add, a file's name or a label.
    number: int = 0  # This says where to jump, which match to replace, or the exit status.
    regex: patterns.Pattern | None = None
    replacement: Replacement = field(default_factory=list)
    flags: str = ""
    table: dict[int, int] = field(default_factory=dict)
    has_opened: bool = False
    range_end: int | None = None  # An open range has its last line here, or 0 if that is unknown.


def _characters(spelling: str) -> str:
    if spelling == "\\c":
        raise Unsupported("the escape \\c in sed")
    found = re.findall(r"\\([xod])(\w+)", spelling)
    values = [int(digits, {"x": 16, "o": 8, "d": 10}[base]) & 255 for base, digits in found]
    return codec.text(bytes(values)) if found else escapes.LETTERS[spelling[1]]


def _unescaped(text: str) -> str:
    return _IN_PATTERN.sub(lambda found: _characters(found[1]) if found[1] else found[0][1], text)


class Parser:
    def __init__(self, source: str, extended: bool) -> None:
        self._source, self._extended, self._at = source, extended, 0

    def _take(self, pattern: str) -> str:
        found = re.compile(pattern, re.S).match(self._source, self._at)
        self._at = found.end() if found else self._at
        return found[0] if found else ""

    def _fail(self, what: str) -> Failure:
        return Failure(f"-e expression, char {self._at}: {what}", 1)

    def script(self) -> list[Instruction]:
        script: list[Instruction] = []
        opened, labels = [], {}
        while self._take(r"(?:[\s;]|#[^\n]*)*") is not None and self._at < len(self._source):
            script.append(instruction := self._instruction())
            if instruction.name == "{":
                opened.append(instruction)
            elif instruction.name == "}":
                if not opened:
                    raise self._fail("unexpected }")
                opened.pop().number = len(script)
            elif instruction.name == ":":
                labels[instruction.text] = len(script)
        if opened:
            raise self._fail("unmatched {")
        for jump in (instruction for instruction in script if instruction.name in "btT"):
            if jump.text and jump.text not in labels:
                raise Failure(f"can't find label for jump to `{jump.text}'", 1)
            jump.number = labels[jump.text] if jump.text else len(script)
        return script

    def _instruction(self) -> Instruction:
        it = Instruction()
        if first := self._address():
            it.addresses.append(first)
            if self._take(r"[ \t]*,[ \t]*"):
                it.addresses.append(self._address() or Address("missing"))
        kinds = [address.kind for address in it.addresses]
        is_zero = kinds[:1] == ["line"] and not it.addresses[0].first and kinds[1:] != ["regex"]
        if is_zero or "missing" in kinds or kinds[:1] == ["more"] or kinds[1:] == ["step"]:
            raise Unsupported("this address in sed")
        it.is_negated = "!" in self._take(r"[ \t]*!?[ \t]*")
        it.name = name = self._take(".")
        if not name or name not in "{}=:abcdDeFgGhHilnNpPqQrRstTvwWxyz":
            raise self._fail(f"unknown command: `{name}'" if name else "missing command")
        if name in "eRvW":
            raise Unsupported(f"the command {name} of sed")
        if name in "aic":
            it.text = self._text()
        elif name in "rw":
            it.text = self._take(r"[^\n]*").lstrip()
        elif name in ":btT":
            it.text = self._take(r"[ \t]*[^\s;]*" if name == ":" else r"[ \t]*[^\s;}]*").strip()
        elif name != "{":
            self._arguments(it)
            self._take(r"[ \t]*(?=[;\n}#]|\Z)")
            if self._source[self._at : self._at + 1] not in ";\n}#":
                raise self._fail("extra characters after command")
        return it

    def _arguments(self, it: Instruction) -> None:
        if it.name in "qQ":
            it.number = int(self._take(r"[ \t]*[0-9]{1,3}") or 0)
        elif it.name == "y":
            mark = self._take(r"[^\n\\]")
            source, target = (_unescaped(self._until(mark, False)) for _ in range(2))
            if len(source) != len(target):
                raise self._fail("strings for `y' command are different lengths")
            it.table = str.maketrans(source[::-1], target[::-1])
        elif it.name == "s":
            mark = self._take(r"[^\n\\]")
            pattern = self._until(mark, True)
            it.replacement = _replacement(self._until(mark, False))
            it.flags = self._take(r"[gpiImMe0-9 \t]*w?")
            if {*"ew"} & {*it.flags}:
                raise Unsupported("the flags e and w of sed's s command")
            numbers = re.findall("[0-9]+", it.flags)
            it.number, it.regex = int(numbers[0]) if numbers else 1, self._regex(pattern, it.flags)
            if len(numbers) > 1 or not it.number:
                raise self._fail("a bad number option to `s'")

    def _until(self, mark: str, is_pattern: bool) -> str:
        pieces = []
        while (piece := self._take(r"\\.|[^\n]")) != mark or not mark:
            if not piece:
                raise self._fail("unterminated command or address")
            opens_bracket = is_pattern and piece == "["
            if opens_bracket and (found := _BRACKET.match(self._source, self._at - 1)):
                piece, self._at = found[0], found.end()
            is_quoted_mark = piece == "\\" + mark and (is_pattern or mark != "&")
            pieces.append(mark if is_quoted_mark else piece)
        return "".join(pieces)

    def _regex(self, pattern: str, flags: str) -> patterns.Pattern | None:
        """Returns None for an empty pattern, which means the one that was used last."""

        def plain(found: re.Match[str]) -> str:
            text = _characters(found[1]) if found[1] else found[0]
            if found[1] and (codec.has_invalid(text) or {*text} & {*"\\[]^$.*+?(){}|"}):
                raise Unsupported(f"the escape {found[0]} in a pattern of sed")
            return text

        source = _IN_PATTERN.sub(plain, pattern)
        if "m" in flags.lower():
            raise Unsupported("the flag M of sed")
        try:
            translated = patterns.translate(source, extended=self._extended, by_line=False)
        except Failure as failure:
            raise self._fail(str(failure)) from None
        case = regex.IGNORECASE if "i" in flags.lower() else 0
        return patterns.compile_posix(translated, case) if translated else None

    def _address(self) -> Address | None:
        if mark := self._take(r"/|\\[^\n\\]"):
            pattern = self._until(mark[-1], True)
            return Address("regex", regex=self._regex(pattern, self._take("[IM]*")))
        if not (found := _LINES.match(self._source, self._at)):
            return None
        self._at = found.end()
        line, step, more = found.groups()
        if line is None:
            return Address("more", int(more)) if more else Address("last")
        return (
            Address("step", int(line), int(step)) if int(step or 0) else Address("line", int(line))
        )

    def _text(self) -> str:
        if not self._take(r"[ \t]*") and self._at == len(self._source):
            raise self._fail("expected \\ after `a', `c' or `i'")
        if self._take(r"\\\Z"):
            return ""
        self._take(r"\\(?:[ \t]*\n)?")
        return _unescaped(self._take(r"(?:\\.|[^\\\n])*")) + "\n"


def _replacement(text: str) -> Replacement:
    parts: Replacement = []
    for group, whole, case, escape, quoted, plain in _IN_REPLACEMENT.findall(text):
        if group or whole:
            parts.append(int(group or 0))
        else:
            parts.append((case,) if case else _characters(escape) if escape else quoted or plain)
    return parts
