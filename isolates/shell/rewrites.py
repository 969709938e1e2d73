"""Steers a script around bashkit's faults, by spelling it in ways that mean the same to bash.

What cannot be respelled exactly is refused first, by `gaps`.
"""

import re
import shlex
from dataclasses import dataclass

from isolates.shell import braces, codec, escapes, gaps, syntax
from isolates.shell.commands.conditions import FILE_TESTS
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import (
    Command,
    Compound,
    Expansion,
    Node,
    Script,
    Simple,
    Text,
    Word,
    functions,
    walk,
)

_BYTE_ESCAPES = re.compile(
    r"\\\\|(?:\\x[89a-fA-F][0-9a-fA-F]|\\0?[23][0-7]{2})+|\\x0(?:0|(?![0-9a-fA-F]))"
)


@dataclass(frozen=True)
class Prepared:
    source: str  # In the form that `codec` gives it.
    has_dot_dot: bool


def prepare(source: str, has_stdin: bool, script: Script | None = None) -> Prepared:
    if "\0" in source:
        raise Unsupported("a way to run a binary file")
    script = syntax.parse(source) if script is None else script
    gaps.check(source, script, has_stdin)
    return Prepared(_Rewriter(source, script).result(), gaps.has_dot_dot(script))


class _Rewriter:
    def __init__(self, source: str, script: Script) -> None:
        self._source = source
        self._prelude = ""
        self._edits: list[tuple[int, int, str]] = []
        self._functions = functions(script)
        self._bodies = {id(node.body[0].commands[0]) for node in self._functions.values()}
        self._may_clobber = not re.search(r"\bset +-\w*C", source)
        for node in walk(*script):
            self._visit(node)

    def result(self) -> str:
        pieces, at = [self._prelude], 0
        for start, end, text in sorted(self._edits, key=lambda edit: edit[:2]):
            if start >= at:  # Or else it lies inside text that has been replaced.
                pieces += [codec.word_in(self._source[at:start]), text]
                at = end
        return "".join([*pieces, codec.word_in(self._source[at:])])

    def _text(self, node: Node) -> str:
        return codec.word_in(self._source[node.start : node.end])

    def _replace(self, node: Node, text: str) -> None:
        self._edits.append((node.start, node.end, text))

    def _insert(self, at: int, text: str) -> None:
        self._edits.append((at, at, text))

    def _visit(self, node: Node) -> None:
        if isinstance(node, Text) and node.quote == "$'" and not node.value.isascii():
            self._replace(node, _quoted(node.value))  # It takes \xfe for U+00FE.
        elif isinstance(node, Expansion) and node.operator[:1] in ("/", "#", "%"):
            self._backslashes(node)
        elif isinstance(node, Simple | Compound):
            for word in braces.expandable(node):
                self._edits += braces.long_ranges(word)
            if gaps.holds_output(node, self._functions):
                self._open_first(node)
            if isinstance(node, Simple):
                self._simple(node)
            elif node.kind == "[[":
                self._empty_paths(node.words)

    def _backslashes(self, expansion: Expansion) -> None:
        """In a pattern or a replacement, it misreads two backslashes."""
        for part in (part for operand in expansion.operands for part in operand.parts):
            if isinstance(part, Text) and (part.quote, part.value) == ("\\", "\\"):
                self._replace(part, '"$__backslash"')
                self._prelude = "__backslash='\\'; "

    def _open_first(self, command: Command) -> None:
        """It opens the output files of a block only after the block has run."""
        outputs = gaps.output_files(command)
        # A command's own words are expanded before its files are opened.
        words = [
            *(command.words if isinstance(command, Simple) else ()),
            *(r.target for r in outputs),
        ]
        is_safe = not any(word.has_effects or word.is_glob for word in words)
        if outputs and is_safe and self._may_clobber and id(command) not in self._bodies:
            opening = " ".join(f"{r.operator.lstrip('&')} {self._text(r.target)}" for r in outputs)
            self._insert(command.start, f"{{ : {opening} && ")
            self._insert(command.end, "; }")

    def _empty_paths(self, words: list[Word]) -> None:
        """It takes the empty path for the working directory."""
        for operator, operand in gaps.tests_of_maybe_empty(words):
            self._insert(operator.start, f"( -n {self._text(operand)} && ")
            self._insert(operand.end, " )")

    def _simple(self, simple: Simple) -> None:
        name, words = simple.name, simple.words
        if not name or name in self._functions:
            return
        if name in ("command", "exec", "builtin") and words[1:] and words[1].sketch[:1] != "-":
            name, words = words[1].literal or "", words[1:]
        arguments = words[1:]
        if name in ("bash", "sh") or "/" in name:
            self._insert(words[0].start, "__spawn ")
        elif name == "[" and FILE_TESTS & {word.literal for word in arguments}:
            self._replace(words[0], "__bracket")
        elif name in ("source", ".") and arguments and not arguments[0].has_effects:
            self._insert(arguments[0].end, codec.SCRIPT)
        elif name in ("eval", "trap") and arguments:
            self._nested(name, arguments)
        elif name in ("printf", "echo"):
            self._byte_escapes(name, gaps.escaped_arguments(name, arguments))
        elif name == "exec":
            for both in (r for r in simple.redirects if r.operator[0] == "&"):  # It ignores &>.
                self._edits += [(both.start, both.start + 1, ""), (both.end, both.end, " 2>&1")]
        elif name == "wc" and any(r.operator == "<" and r.is_stdin for r in simple.redirects):
            self._insert(simple.start, "__stdin_is_file=1 ")  # That decides the width of columns.

    def _nested(self, name: str, arguments: list[Word]) -> None:
        code = arguments if name == "eval" else arguments[:1]
        if all(word.literal is not None for word in code):
            source = " ".join(word.sketch for word in code)
            if (inner := prepare(source, False).source) != source:
                self._edits.append((code[0].start, code[-1].end, shlex.quote(inner)))
        elif name == "eval":
            self._insert(code[0].start, '"$(__prepare ')
            self._insert(code[-1].end, ')"')

    def _byte_escapes(self, name: str, words: list[Word]) -> None:
        """It drops \\x00, and a byte above 127 would not survive in a variable."""

        def respell(found: re.Match[str]) -> str:
            text, is_echo = found[0], name == "echo"
            if text.startswith("\\x0"):
                return "\\0000" if is_echo else "\\000"
            # Only echo's octal escapes start with a zero.
            if text == "\\\\" or ("x" not in text and is_echo != ("\\0" in text)):
                return text
            return escapes.expand(text.replace("\\0", "\\") if is_echo else text)

        for word in words:
            if word.literal and (new := _BYTE_ESCAPES.sub(respell, word.literal)) != word.literal:
                self._replace(word, _quoted(new))


def _quoted(text: str) -> str:
    return "'" + codec.word_in(text).replace("'", "'\\''") + "'"
