"""Which commands of a script read its stdin.

In bashkit only `read` consumes input that several commands share. Any other command leaves it
as it was, so the next one would see the same bytes again.
"""

from isolates.shell.commands import COMMANDS
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.nodes import (
    Compound,
    Node,
    Pipeline,
    Script,
    Simple,
    Substitution,
    children,
    functions,
    walk,
)
from isolates.shell.process import STDIN

_LOOPS = ("for", "while", "until")
_INDIRECT = ("eval", "source", ".", "bash", "sh", "command", "exec", "env", "timeout")
_LINE_READERS = ("read", "mapfile", "readarray")


class Readers:
    def __init__(self, script: Script) -> None:
        self._functions = functions(script)
        self._commands: dict[int, list[str]] = {}
        self._known: dict[str, list[str]] = {}

    def of(self, *nodes: Node) -> list[str]:
        """Returns the first few commands that read these nodes' stdin. "read" consumes properly."""
        found: list[str] = []
        for node in nodes:
            for name in self._of(node):
                if found[-1:] != ["read"] or name != "read":
                    found.append(name)
        return found[:3]

    def _of(self, node: Node) -> list[str]:
        if isinstance(node, Pipeline):
            return self.of(node.commands[0])
        if isinstance(node, Simple | Compound) and any(r.is_stdin for r in node.redirects):
            return []
        if isinstance(node, Compound) and node.kind == "function":
            return []
        return [] if isinstance(node, Substitution) and node.opener == ">(" else self.inside(node)

    def inside(self, node: Node) -> list[str]:
        """This is like `of`, but ignores a redirection of the node's own stdin."""
        found = self.of(*children(node))
        if isinstance(node, Simple):
            if id(node) not in self._commands:
                self._commands[id(node)] = self._command(node)
            return found + self._commands[id(node)]
        return found * 2 if isinstance(node, Compound) and node.kind in _LOOPS else found

    def _command(self, simple: Simple) -> list[str]:
        name, argv = simple.name or "", [word.text for word in simple.words[1:]]
        if name in self._functions:
            if name not in self._known:
                self._known[name] = []  # It may call itself.
                self._known[name] = self.of(*children(self._functions[name]))
            return self._known[name]
        if name in _LINE_READERS:
            return [] if any(a.startswith("-") and "u" in a for a in argv) else ["read"]
        if name not in COMMANDS:
            return []
        try:
            inputs = COMMANDS[name].inputs(COMMANDS[name].parse(name, argv))
        except (Failure, Unsupported):
            return []
        return [name] if {*inputs} & {*STDIN} else []


def may_be_read(script: Script) -> bool:
    names = (node.name for node in walk(*script) if isinstance(node, Simple))
    may_hide_one = any(name is None or "/" in name or name in _INDIRECT for name in names)
    return may_hide_one or bool(Readers(script).of(*script))


def check(readers: list[str]) -> None:
    for name in readers[:-1]:
        if name != "read":
            raise Unsupported(f"a way for `{name}` to share its input with later commands")
