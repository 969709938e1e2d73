"""Changes to a script's source, made from the inside out."""

import itertools
import re

from isolates.shell import codec
from isolates.shell.nodes import Node

_numbers = itertools.count()


def fresh_name() -> str:
    return f"__{next(_numbers)}"


def quoted(text: str) -> str:
    return "'" + codec.word_in(text).replace("'", "'\\''") + "'"


class Edits:
    """Its methods take and return text in the form that `codec` gives it."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._edits: list[tuple[int, int, str]] = []

    def span(self, start: int, end: int) -> str:
        """Returns a span of the source with the changes that lie inside it."""
        pieces, at = [], start
        for first, last, text in sorted(e for e in self._edits if start <= e[0] and e[1] <= end):
            pieces += [codec.word_in(self._source[at:first]), text]
            at = last
        return "".join([*pieces, codec.word_in(self._source[at:end])])

    def text(self, node: Node) -> str:
        return self.span(node.start, node.end)

    def replace_span(self, start: int, end: int, text: str) -> None:
        self._edits = [edit for edit in self._edits if not (start <= edit[0] and edit[1] <= end)]
        self._edits.append((start, end, text))

    def replace(self, node: Node, text: str) -> None:
        self.replace_span(node.start, node.end, text)

    def insert(self, at: int, text: str) -> None:
        self._edits.append((at, at, text))

    def is_glued(self, node: Node) -> bool:
        """Returns whether the next character would join a name that replaced the node."""
        return bool(re.match(r"[\w\[]", self._source[node.end : node.end + 1]))

    def wrap(self, node: Node, before: str, after: str = "") -> None:
        self.replace(node, before + self.text(node) + after)
