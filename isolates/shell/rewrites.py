"""Steers a script around bashkit's faults, by spelling it in ways that mean the same to bash.

What cannot be respelled exactly is refused first, by `gaps`. Names that start with two underscores
are the shell's own.
"""

import itertools
import re
import shlex
from dataclasses import dataclass

from isolates.shell import braces, codec, escapes, gaps, hoisting, programs, syntax
from isolates.shell.commands.conditions import FILE_TESTS, OF_TWO_FILES
from isolates.shell.edits import Edits
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import (
    Command,
    Compound,
    Expansion,
    Node,
    Pipeline,
    Script,
    Simple,
    Text,
    Word,
    functions,
    walk,
)

_RENAMED = {"0": "__zero", "BASH_SOURCE": "__source"}  # bashkit lets nobody set these.
_BYTE_ESCAPES = re.compile(
    r"\\\\|(?:\\x[89a-fA-F][0-9a-fA-F]|\\0?[23][0-7]{2})+|\\x0(?:0|(?![0-9a-fA-F]))"
)
_LEAVE_STDIN = (*"echo printf true false : break continue read local declare".split(), "")
_names = (f"__{number}" for number in itertools.count())


@dataclass(frozen=True)
class Prepared:
    source: str  # In the form that `codec` gives it.
    has_dot_dot: bool


def opening(name: str = "bash", is_file: bool = False) -> str:
    """What a new shell runs first. bashkit starts with IFS empty."""
    sources = _quoted(name) if is_file else ""
    return f"IFS=$' \\t\\n'; __zero={_quoted(name)}; __source=({sources}); "


def prepare(source: str, has_stdin: bool) -> Prepared:
    if "\0" in source:
        raise Unsupported("a way to run a binary file")
    script = syntax.parse(source)
    gaps.check(source, script, has_stdin)
    return Prepared(_Rewriter(source, script).result(), gaps.has_dot_dot(script))


class _Rewriter:
    def __init__(self, source: str, script: Script) -> None:
        self._source, self._edits = source, Edits(source)
        self._constants = ""
        self._functions = functions(script)
        self._may_clobber = not re.search(r"\bset +-\w*C", source)
        for node in reversed(list(walk(*script))):  # Children first.
            self._visit(node)

    def result(self) -> str:
        return self._constants + self._edits.span(0, len(self._source))

    def _visit(self, node: Node) -> None:
        if isinstance(node, Text) and node.quote == "$'" and not node.value.isascii():
            self._edits.replace(node, _quoted(node.value))  # It takes \xfe for U+00FE.
        elif isinstance(node, Expansion):
            if node.operator[:1] in ("/", "#", "%"):
                self._pattern(node)
            if node.name in _RENAMED:
                text = self._edits.text(node)
                text = "${0}" if text == "$0" and self._is_glued(node) else text
                self._edits.replace(node, text.replace(node.name, _RENAMED[node.name], 1))
        elif isinstance(node, Pipeline):
            for command in node.commands[1:]:
                self._fill_stdin(command)
        elif isinstance(node, Simple | Compound):
            self._command(node)

    def _command(self, command: Command) -> None:
        for word in braces.expandable(command):
            for edit in braces.long_ranges(word):
                self._edits.replace_span(*edit)
        before = "".join(map(self._hoist, hoisting.hoists(self._source, command)))
        if gaps.holds_output(command, self._functions):
            before += self._open_first(command)
        if isinstance(command, Simple):
            self._simple(command)
        elif command.kind == "[[":
            self._file_tests(command.words)
        if before:
            self._edits.wrap(command, f"{{ {before}", "; }")

    def _pattern(self, expansion: Expansion) -> None:
        """It misreads quoted text in a pattern or a replacement, and ends at any }."""
        for part in (part for operand in expansion.operands for part in operand.parts):
            if isinstance(part, Text) and part.quote in ("\\", "'", "$'"):
                self._constants += f"{(name := next(_names))}={_quoted(part.value)}; "
                self._edits.replace(part, f'"${name}"')

    def _is_glued(self, node: Node) -> bool:
        return bool(re.match(r"[\w\[]", self._source[node.end : node.end + 1]))

    def _hoist(self, hoist: hoisting.Hoist) -> str:
        name, text = next(_names), self._edits.text(hoist.part)
        # Empty quotes end the name, in quotes or not.
        glued = f"${{{name}}}" if hoist.in_arithmetic else f'${name}""'
        self._edits.replace(hoist.part, glued if self._is_glued(hoist.part) else f"${name}")
        return f"{name}=; {hoist.condition}{name}={text} || :; "

    def _fill_stdin(self, command: Command) -> None:
        """The first of our commands to run would take the pipe for itself. Any builtin that might
        read its input makes bashkit hold all of it instead."""
        inner = (node for node in walk(command) if isinstance(node, Simple) and node is not command)
        blocks = (node for node in walk(command) if isinstance(node, Compound))
        if any(b.kind == "[[" or b.redirects for b in blocks) or any(
            node.name not in _LEAVE_STDIN or node.redirects for node in inner
        ):
            self._edits.wrap(command, "{ pwd >/dev/null; ", "; }")

    def _open_first(self, command: Command) -> str:
        """It finds and opens the output files of a block only after the block has run."""
        paths = openings = ""
        for redirect in gaps.output_files(command):
            if not redirect.target.is_glob:
                name = next(_names)
                paths += f"{name}={self._edits.text(redirect.target)}; "
                paths += f"[[ ${name} == /* ]] || {name}=$PWD/${name}; "
                openings += f'{redirect.operator.lstrip("&")} "${name}" '
                self._edits.replace(redirect.target, f'"${name}"')
        # A command's own words are expanded before its files are opened.
        words = command.words if isinstance(command, Simple) else []
        is_safe = self._may_clobber and not any(w.has_effects or w.is_glob for w in words)
        return f"{paths}: {openings}&& " if openings and is_safe else paths

    def _file_tests(self, words: list[Word]) -> None:
        """In [[ ]] it gets -x, -nt and the empty path wrong, so our `test` is asked."""
        for index, operator in enumerate(words[:-1]):
            if operator.bare in FILE_TESTS and (
                not index or words[index - 1].bare not in gaps.COMPARISONS
            ):
                is_binary = operator.bare in OF_TWO_FILES
                first, last = words[index - is_binary], words[index + 1]
                left = f"__a={self._edits.text(first)}; " * is_binary
                question = '"$__a" ' * is_binary + f'{operator.bare} "$__b"'
                answer = f"{left}__b={self._edits.text(last)}; __bracket {question} ] && echo 1"
                self._edits.replace_span(first.start, last.end, f'-n "$({answer})"')

    def _simple(self, simple: Simple) -> None:
        name, words, edits = simple.name, simple.words, self._edits
        if not name or name in self._functions:
            return
        if name in ("command", "exec", "builtin") and words[1:] and words[1].sketch[:1] != "-":
            name, words = words[1].literal or "", words[1:]
        arguments = words[1:]
        if name in ("bash", "sh") or "/" in name:
            edits.wrap(words[0], "__spawn ")
        elif name == "[" and FILE_TESTS & {word.literal for word in arguments}:
            edits.replace(words[0], "__bracket")
        elif name in ("source", ".") and arguments and edits.text(arguments[0])[:2] != "<(":
            self._source_file(simple, arguments[0])
        elif name in ("eval", "trap") and arguments:
            self._nested(name, arguments)
        elif name in ("printf", "echo"):
            self._byte_escapes(name, gaps.escaped_arguments(name, arguments))
        elif name == "exec":
            for both in (r for r in simple.redirects if r.operator[0] == "&"):  # It ignores &>.
                edits.replace(both, f"{edits.text(both)[1:]} 2>&1")
        if name not in programs.BUILTINS and (hints := _hints(name, simple)):
            edits.wrap(simple, hints)

    def _source_file(self, simple: Simple, path: Word) -> None:
        """The mark has the file rewritten as it is read."""
        enter = f'__source=({self._edits.text(path)} "${{__source[@]}}"); '
        leave = '; __status=$?; __source=("${__source[@]:1}"); (exit $__status); }'
        self._edits.replace(path, f'"${{__source[0]}}"{codec.SCRIPT}')
        self._edits.wrap(simple, f"{{ {enter}", leave)

    def _nested(self, name: str, arguments: list[Word]) -> None:
        code = arguments if name == "eval" else arguments[:1]
        start, end = code[0].start, code[-1].end
        if all(word.literal is not None for word in code):
            source = " ".join(word.sketch for word in code)
            if (inner := prepare(source, False).source) != source:
                self._edits.replace_span(start, end, shlex.quote(inner))
        elif name == "eval":
            self._edits.replace_span(start, end, f'"$(__prepare {self._edits.span(start, end)})"')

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
                self._edits.replace(word, _quoted(new))


def _hints(name: str, simple: Simple) -> str:
    """What one of our commands cannot learn about its streams from bashkit."""
    last = simple.redirects[-1] if simple.redirects else None
    is_merged = last and (
        last.operator[0] == "&"
        or ((last.descriptor, last.target.sketch) == (2, "1") and last.operator == ">&")
    )
    reads_file = name == "wc" and any(r.operator == "<" and r.is_stdin for r in simple.redirects)
    return "__merged=1 " * bool(is_merged) + "__stdin_is_file=1 " * reads_file


def _quoted(text: str) -> str:
    return "'" + codec.word_in(text).replace("'", "'\\''") + "'"
