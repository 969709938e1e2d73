"""Bounds the work that one script can cause the router, which runs in the web process."""

import time

from isolates.shell import syntax
from isolates.shell.errors import Doubt
from isolates.shell.nodes import Node, Redirect, Script, Simple, Word, children

_MOST_PARTS = 10_000
_LONGEST_WORD = 4096
_DEEPEST = 60  # In nodes, which is about 20 blocks or substitutions.
_SECONDS = 0.25


class Budget:
    """For a script and all the scripts inside it."""

    def __init__(self) -> None:
        self._scripts = 32
        self._characters = 1 << 15  # Of code. Text that is only printed is free.
        self._deadline = time.thread_time() + _SECONDS

    def check(self) -> None:
        if min(self._scripts, self._characters) < 0 or time.thread_time() > self._deadline:
            raise Doubt("it is too long to check")

    def parse(self, source: str) -> Script:
        self._scripts -= 1
        self.check()
        script = syntax.parse(source, _MOST_PARTS)
        todo: list[tuple[Node, int, bool]] = [(node, 0, False) for node in script]
        while todo:
            node, depth, is_text = todo.pop()
            length = len(node.bare if is_text else node.sketch) if isinstance(node, Word) else 0
            self._characters -= length
            if length > _LONGEST_WORD or depth > _DEEPEST:
                raise Doubt("it is too long to check")
            holds_text = _holds_text(node)
            todo += [(child, depth + 1, holds_text) for child in children(node)]
        self.check()
        return script


def _holds_text(node: Node) -> bool:
    if isinstance(node, Redirect):
        return node.operator.startswith("<<")
    return isinstance(node, Simple) and node.name in ("echo", "printf")
