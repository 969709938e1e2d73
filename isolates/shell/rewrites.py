"""Steers a script around bashkit's faults, by spelling it in ways that mean the same to bash.

What cannot be respelled exactly is refused first, by `unsupported_syntax`. Names that start with
two underscores are the shell's own.
"""

import re
import shlex

from isolates.shell import (
    braces,
    codec,
    escapes,
    guards,
    programs,
    rounding,
    syntax,
    unsupported_syntax,
)
from isolates.shell.commands.conditions import BINARY_FILE_TESTS, FILE_TESTS
from isolates.shell.edits import Edits, fresh_name, quoted
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import (
    UNKNOWN,
    Command,
    Compound,
    Expansion,
    Node,
    Pipeline,
    Simple,
    Text,
    Word,
    functions,
    walk,
)
from isolates.shell.wrappers import EXIT_TRAP, Wrappers

_BYTE_ESCAPES = re.compile(
    r"\\\\|(?:\\x[89a-fA-F][0-9a-fA-F]|\\0?[23][0-7]{2})+|\\x0(?:0|(?![0-9a-fA-F]))"
)


def prelude(name: str = "bash", is_file: bool = False) -> str:
    """Returns the code that a new shell runs first. bashkit starts with IFS empty."""
    sources = quoted(name) if is_file else ""
    return f"IFS=$' \\t\\n'; __zero={quoted(name)}; __source=({sources}); "


class Rewriter:
    """`result` is in the form that `codec` gives text."""

    def __init__(self, source: str, has_stdin: bool) -> None:
        if "\0" in source:
            raise Unsupported("a way to run a binary file")
        script = syntax.parse(source)
        unsupported_syntax.check(source, script, has_stdin)
        self.has_dot_dot = unsupported_syntax.has_dot_dot(script)
        self._edits = Edits(source)
        self._constants = ""
        self._functions = functions(script)
        self._wrappers = Wrappers(source, self._edits, self._functions)
        for node in reversed(list(walk(*script))):  # Children are visited first.
            self._visit(node)
        self.result = self._constants + self._edits.span(0, len(source))

    def _visit(self, node: Node) -> None:
        if isinstance(node, Text) and node.quote == "$'" and not node.value.isascii():
            self._edits.replace(node, quoted(node.value))  # bashkit takes \xfe for U+00FE.
        elif isinstance(node, Expansion):
            if node.operator[:1] in ("/", "#", "%"):
                self._pattern(node)
            if node.name in guards.RENAMED:
                text = self._edits.text(node)
                text = "${0}" if text == "$0" and self._edits.is_glued(node) else text
                self._edits.replace(node, text.replace(node.name, guards.RENAMED[node.name], 1))
        elif isinstance(node, Pipeline):
            for command in node.commands[1:]:
                self._wrappers.fill_stdin(command)
        elif isinstance(node, Simple | Compound):
            self._command(node)

    def _command(self, command: Command) -> None:
        for word in braces.expandable(command):
            for edit in braces.long_ranges(word):
                self._edits.replace_span(*edit)
        before, after = self._wrappers.prepare(command)
        if isinstance(command, Simple):
            self._simple(command)
        elif command.kind == "[[":
            self._file_tests(command.words)
        if before:
            self._wrappers.around(command, before, after)

    def _pattern(self, expansion: Expansion) -> None:
        """bashkit misreads quoted text in a pattern or a replacement, and ends at any }."""
        for part in (part for operand in expansion.operands for part in operand.parts):
            if isinstance(part, Text) and part.quote in ("\\", "'", "$'"):
                self._constants += f"{(name := fresh_name())}={quoted(part.value)}; "
                self._edits.replace(part, f'"${name}"')

    def _file_tests(self, words: list[Word]) -> None:
        """In [[ ]] bashkit gets -x, -nt and the empty path wrong, so our `test` is asked."""
        for index, operator in enumerate(words[:-1]):
            if operator.bare in FILE_TESTS and (
                not index or words[index - 1].bare not in unsupported_syntax.COMPARISONS
            ):
                is_binary = operator.bare in BINARY_FILE_TESTS
                first, last = words[index - is_binary], words[index + 1]
                left = f"__a={self._edits.text(first)}; " * is_binary
                question = '"$__a" ' * is_binary + f'{operator.bare} "$__b"'
                answer = (
                    f"{left}__b={self._edits.text(last)}; __bracket {question} ] && builtin echo 1"
                )
                # The word is also expanded outside, where an unset variable can end the script.
                outside = "x" if last.has_effects else f"x{self._edits.text(last)}"
                test = f'( -n {outside} && -n "$({answer})" )'
                self._edits.replace_span(first.start, last.end, test)

    def _simple(self, simple: Simple) -> None:
        name, words, edits = simple.name, simple.words, self._edits
        if not name or name in self._functions:
            return
        if name in ("command", "exec", "builtin") and words[1:] and words[1].text[:1] != "-":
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
            escaped = unsupported_syntax.escaped_arguments(name, arguments)
            self._byte_escapes(name, escaped)
            may_round = (UNKNOWN in w.text or rounding.CONVERSION.search(w.text) for w in escaped)
            if name == "printf" and any(may_round):
                self._constants += guards.PRINTF * (guards.PRINTF not in self._constants)
                edits.replace_span(simple.words[0].start, words[0].end, "__printf")
        elif name == "exec":
            # bashkit's `exec` ignores &>.
            for both in (r for r in simple.redirects if r.operator[0] == "&"):
                edits.replace(both, f"{edits.text(both)[1:]} 2>&1")
        if name not in programs.BUILTINS and (hints := _hints(name, simple)):
            edits.wrap(simple, hints)

    def _source_file(self, simple: Simple, path: Word) -> None:
        """Marks the path, so that the file is rewritten as it is read."""
        enter = f'__source=({self._edits.text(path)} "${{__source[@]}}"); '
        leave = '; __status=$?; __source=("${__source[@]:1}"); (exit $__status)'
        self._edits.replace(path, f'"${{__source[0]}}"{codec.SCRIPT}')
        self._wrappers.around(simple, enter, leave)

    def _nested(self, name: str, arguments: list[Word]) -> None:
        code = arguments if name == "eval" else arguments[:1]
        start, end = code[0].start, code[-1].end
        if all(word.literal is not None for word in code):
            source = " ".join(word.text for word in code)
            if source[:1] in ("", "-"):
                return
            inner = Rewriter(source, False)
            self.has_dot_dot |= inner.has_dot_dot
            text = shlex.quote(inner.result)
        else:
            text = f'"$(__prepare {self._edits.span(start, end)})"'
        is_at_exit = name == "trap" and {word.literal for word in arguments[1:]} & {"EXIT", "0"}
        if is_at_exit and self._wrappers.may_exit_on_error:
            text = text.join(map(shlex.quote, EXIT_TRAP))
        self._edits.replace_span(start, end, text)

    def _byte_escapes(self, name: str, words: list[Word]) -> None:
        """bashkit drops \\x00, and a byte above 127 would not survive in a variable."""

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
                self._edits.replace(word, quoted(new))


def _hints(name: str, simple: Simple) -> str:
    """Returns variables that tell one of our commands what bashkit hides about its streams."""
    last = simple.redirects[-1] if simple.redirects else None
    is_merged = last and (
        last.operator[0] == "&"
        or ((last.descriptor, last.target.text) == (2, "1") and last.operator == ">&")
    )
    reads_file = name == "wc" and any(r.operator == "<" and r.is_stdin for r in simple.redirects)
    return "__merged=1 " * bool(is_merged) + "__stdin_is_file=1 " * reads_file
