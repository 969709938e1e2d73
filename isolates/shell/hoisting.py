"""bashkit misreads much of what can stand inside ${...} and arithmetic. It reads a plain
variable well, so such parts are worked out into one just before their command."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from isolates.shell import guards
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import (
    Command,
    Compound,
    Expansion,
    Node,
    Part,
    Pipeline,
    Redirect,
    Simple,
    Substitution,
    Text,
    Word,
    children,
    own_nodes,
    walk,
)

_IF_UNSET = ("-", ":-", "=", ":=", "?", ":?")
_IF_SET = ("+", ":+")
_ASSIGNS = re.compile(r"\+\+|--|(?<![=!<>])=(?!=)|<<=|>>=")
_READERS = """
    basename cat cut date dirname du echo expr grep head jq ls printf pwd seq stat tail tr wc
""".split()


class Hoist(NamedTuple):
    part: Part
    in_arithmetic: bool = False
    condition: str = ""  # This is shell code that ends in && or ||.
    is_replacement: bool = False


def _has_quotes(source: str, part: Part) -> bool:
    return any(mark in source[part.start : part.end] for mark in "\"'`\\")


def _in_operand(source: str, parent: Expansion, word: Word, guard: str) -> Iterator[Hoist]:
    is_conditional = parent.operator in (*_IF_UNSET, *_IF_SET) and word is parent.operands[-1]
    if is_conditional:
        test = f"[[ ${{{parent.name}{':' * (':' in parent.operator)}+1}} ]]"
        guard += f"{test} {'&&' if parent.operator in _IF_SET else '||'} "
    for part in word.parts:
        if isinstance(part, Text):
            if is_conditional and part.quote == "\\":
                raise Unsupported(f"a backslash in ${{name{parent.operator}word}}")
        elif is_conditional and not (isinstance(part, Substitution) and _has_quotes(source, part)):
            yield from _within(source, part, guard)
        elif isinstance(part, Substitution) or part.operands or not part.name:
            if guard and (len(parent.operands) > 1 or guard.count("[[") > 1):
                raise Unsupported("expansions that are nested this deep")
            yield from _within(source, part, guard)
            is_arithmetic = not parent.name or parent.operator in (":", "")
            yield Hoist(part, is_arithmetic, guard, guards.is_replacement(source, parent, part))


def _within(source: str, node: Node, guard: str = "") -> Iterator[Hoist]:
    """Yields inner parts first. A substitution's commands have hoists of their own."""
    if isinstance(node, Expansion):
        for word in node.operands:
            yield from _in_operand(source, node, word, guard)
    elif not isinstance(node, Substitution | Pipeline):
        for child in children(node):
            yield from _within(source, child, guard)


def hoists(source: str, command: Command) -> list[Hoist]:
    is_arithmetic = _is_arithmetic_for(command) or getattr(command, "kind", "") == "(("
    whole = Expansion("", "", command.words, False, start=command.start)
    nodes = [whole, *command.redirects] if is_arithmetic else [command]
    found = [hoist for node in nodes for hoist in _within(source, node)]
    return [hoist for hoist in found if not (_is_arithmetic_for(command) and _is_value(hoist.part))]


def _is_arithmetic_for(command: Command) -> bool:
    return isinstance(command, Compound) and command.kind == "for" and not command.name


def _is_value(part: Part) -> bool:
    """A value such as ${#name[@]} works in `for ((`, which must read it anew each time."""
    return isinstance(part, Expansion) and bool(part.name) and part.operator in ("", "(#)")


def _is_sequence_point(command: Command, word: Word) -> bool:
    """Returns whether the words after this one depend on it."""
    kind = getattr(command, "kind", "")
    arithmetic = (node for node in walk(word) if isinstance(node, Expansion) and not node.name)
    assigns = any(mark in one.operands[0].bare for one in arithmetic for mark in ("++", "--", "="))
    return assigns or kind == "case" or (kind == "[[" and word.bare in ("&&", "||"))


def _may_vary(part: Part) -> bool:
    return Word([part], start=0).has_effects or getattr(part, "name", "") == "BASH_REMATCH"


def _names(source: str, part: Part) -> set[str]:
    return set(re.findall(r"[A-Za-z_]\w*", source[part.start : part.end]))


def _assigns(part: Part) -> bool:
    return isinstance(part, Expansion) and (
        "=" in part.operator or (not part.name and bool(_ASSIGNS.search(part.operands[0].bare)))
    )


def _may_write(part: Part) -> bool:
    return any(
        (isinstance(node, Simple) and node.name not in _READERS)
        or (isinstance(node, Redirect) and node.writes_file and node.target.text != "/dev/null")
        for node in walk(part)
    )


def _overtakes(source: str, command: Command, found: list[Hoist]) -> bool:
    """Returns whether a hoisted part would run ahead of an earlier part that it depends on."""
    hoisted = {id(node) for hoist in found for node in walk(hoist.part)}
    left = [n for n in own_nodes(command) if isinstance(n, Part) and id(n) not in hoisted]
    for late in (hoist.part for hoist in found):
        for early in (n for n in left if n.end <= late.start and not isinstance(n, Text)):
            if isinstance(early, Substitution) and isinstance(late, Substitution):
                if _may_write(early) or _may_write(late):
                    return True
            elif (_assigns(early) or _assigns(late)) and _names(source, early) & _names(
                source, late
            ):
                return True
    return False


def check(source: str, command: Command) -> None:
    """Refuses where working a part out early would change its value."""
    if not (found := hoists(source, command)):
        return
    assignments = command.assignments if isinstance(command, Simple) and not command.words else []
    is_chained = assignments and any(hoist.part.start > assignments[0].end for hoist in found)
    own = [node for node in children(command) if not isinstance(node, Pipeline)]
    reads_status = any(getattr(node, "name", "") in ("?", "PIPESTATUS") for node in walk(*own))
    point = next(
        (word.end for word in command.words if _is_sequence_point(command, word)), len(source)
    )
    is_late = any(point <= h.part.start < command.end and _may_vary(h.part) for h in found)
    is_late |= _overtakes(source, command, found)
    if _is_arithmetic_for(command) or is_chained or reads_status or is_late:
        raise Unsupported("a way to read the nested expansions of this command")
