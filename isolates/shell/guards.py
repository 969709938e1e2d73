"""Some of bashkit's faults depend on values. A guard runs just before a command, looks at those
values, and ends the execution where bashkit would give a wrong one."""

import re
import shlex
from collections.abc import Iterator

from isolates.shell.edits import Edits, quoted
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import (
    UNKNOWN,
    Assignment,
    Command,
    Compound,
    Expansion,
    Node,
    Part,
    Simple,
    Text,
    Word,
    own_nodes,
)

RENAMED = {"0": "__zero", "BASH_SOURCE": "__source"}  # bashkit lets nobody set these.
_NAME = re.compile(r"(?<![\w#])([A-Za-z_]\w*)(\[[\w$]*\]|\[)?", re.A)
_NUMERIC_TESTS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_DECLARES_INTEGERS = re.compile(r"\b(?:declare|local|typeset) +-\w*i")
_EFFECTS = re.compile(r"\+\+|--|[=(`]")
# Without this, the first of our commands would take a block's pipe for itself.
KEEP_STDIN = "pwd >/dev/null; "


def _refusal(condition: str, what: str) -> str:
    return f"[[ {condition} ]] && __refuse {shlex.quote(what)}; "


PRINTF = f'__printf() {{ {KEEP_STDIN}__rounding "$@"; builtin printf "$@"; }}; '
# dash's echo reads escapes, and has no option but -n.
ECHO_OF_SH = (
    "echo() { "
    + _refusal('"$*" == *\\\\* || "${1-}" == -*[eE]*', "the `echo` of sh, which is not bash's")
    + 'builtin echo "$@"; }; '
)


def replacement(value: str) -> str:
    what = "& and \\ from a variable in the replacement of ${name/pattern/replacement}"
    return _refusal(f'"{value}" == *"&"* || "{value}" == *\\\\\\\\*', what)


def is_replacement(source: str, parent: Expansion, part: Part) -> bool:
    """Returns whether bash reads & in the part's value as the matched text."""
    word = parent.operands[-1]
    is_bare = not source.count('"', word.start, part.start) % 2
    return parent.operator[:1] == "/" and part.start >= word.start and is_bare


def _values(arithmetic: list[Word]) -> str:
    """Returns shell text that expands to each named variable's value, with a space before it."""
    names = {
        name + ("[*]" if item == "[" else item)
        for word in arithmetic
        for name, item in _NAME.findall(word.text.replace(UNKNOWN, "#"))
    }
    return "".join(f" ${{{name}-}}" for name in sorted(names))


class Guards:
    def __init__(self, source: str, edits: Edits) -> None:
        self._source, self._edits = source, edits
        self._has_integers = bool(_DECLARES_INTEGERS.search(source))
        self._reads_matches = "BASH_REMATCH" in source

    def of(self, command: Command) -> str:
        nodes = list(own_nodes(command))
        expansions = [node for node in nodes if isinstance(node, Expansion)]
        if any(expansion.name in ("PIPESTATUS", "_") for expansion in expansions):
            return ""  # A guard would change these.
        guards = [self._octal(command, nodes), *self._longest_matches(command)]
        for expansion in (one for one in expansions if one.name and one.operands):
            guards.append(self._unset_item(expansion))
            guards += [
                replacement(self._edits.text(part))
                for part in expansion.operands[-1].parts
                if isinstance(part, Expansion)
                and is_replacement(self._source, expansion, part)
                and part.name
                and not part.operands
            ]
        return "".join(guards)

    def _arithmetic_words(self, command: Command, nodes: list[Node]) -> Iterator[Word]:
        """Yields the words that are read as arithmetic."""
        words = command.words
        if isinstance(command, Simple):
            yield from words[1:] if command.name == "let" else ()
        elif command.kind == "((" or (command.kind == "for" and not command.name):
            yield from words
        elif command.kind == "[[":
            for at in (at for at, word in enumerate(words) if word.bare in _NUMERIC_TESTS):
                yield from words[at - 1 : at + 2 : 2]
        for node in nodes:
            if isinstance(node, Expansion):
                is_arithmetic = not node.name or node.operator == ":"
                yield from node.operands[: None if is_arithmetic else self._has_subscript(node)]
            elif isinstance(node, Assignment) and not node.is_array:
                yield from node.values[: None if self._has_integers else -1]

    def _has_subscript(self, node: Expansion) -> bool:
        return bool(node.operands) and self._source[node.operands[0].start - 1] == "["

    def _octal(self, command: Command, nodes: list[Node]) -> str:
        """bashkit reads a variable of 010 as ten. Up to 07 that makes no difference."""
        arithmetic = list(self._arithmetic_words(command, nodes))
        if not (values := _values(arithmetic)):
            return ""
        tests = [f'"{values}" == *[!0-9A-Za-z#]0{rest}*' for rest in ("[89]", "[0-9][0-9]")]
        what = "octal numbers in the variables of arithmetic. Write $name, or 10#$name for decimal"
        guard = _refusal(" || ".join(tests), what)
        # A variable may name another, which no guard would look at. A subscript may be mere text.
        if values := _values([word for word in arithmetic if self._source[word.start - 1] != "["]):
            guard += _refusal(
                f'"{values}" == *" "[A-Za-z_]*', "names in the variables of arithmetic"
            )
        return guard

    def _unset_item(self, expansion: Expansion) -> str:
        """Under `set -u`, bashkit takes an array item that is not set for an empty one."""
        is_read = expansion.operator.lstrip(":")[:1] not in ("-", "=", "+", "?", "(")
        index = self._edits.text(expansion.operands[0])
        if (
            not (is_read and self._has_subscript(expansion))
            or index in "@*"
            or _EFFECTS.search(index)
        ):
            return ""
        name = RENAMED.get(expansion.name, expansion.name)
        condition = f"$- == *u* && -z ${{{name}[{index}]+1}}"
        return _refusal(condition, f"`set -u` for an item of {expansion.name} that is not set")

    def _longest_matches(self, command: Command) -> Iterator[str]:
        """bashkit's =~ takes the first alternative that matches, and bash's takes the longest."""
        if not (self._reads_matches and isinstance(command, Compound) and command.kind == "[["):
            return
        words = command.words
        for text, operator, pattern in zip(words, words[1:], words[2:], strict=False):
            if operator.bare != "=~" or not re.search(r"[|?\0]|\)[*+{]", pattern.text):
                continue
            if text.has_effects or pattern.has_effects:
                raise Unsupported("=~ on a substitution, in a script that reads BASH_REMATCH")
            pieces = "".join(map(self._piece, pattern.parts))
            subject = f"__a={self._edits.text(text)}; "
            yield f'{subject}{KEEP_STDIN}__longest "$__a"{pieces}; '

    def _piece(self, part: Part) -> str:
        """Returns two arguments: whether the part is plain text or a pattern, and its text."""
        if isinstance(part, Text):
            return f" {'text' if part.quote else 'pattern'} {quoted(part.value)}"
        return f' {"text" if part.quoted else "pattern"} "{self._edits.text(part)}"'
