"""A script as a tree. Each node knows where in the source it stands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

UNKNOWN = "\0"  # In a word's text, this stands for whatever an expansion will give.
_SPECIAL = re.compile(r"[*?]|\[[^[]*\]|[+@!]\(")


@dataclass(kw_only=True)
class Node:
    start: int
    end: int = 0


@dataclass
class Text(Node):
    value: str
    quote: str = ""  # It is one of ' " \ and $' if the text is quoted.


@dataclass
class Expansion(Node):
    """This is a parameter expansion, or arithmetic if it has no name."""

    name: str
    operator: str
    operands: list["Word"]
    quoted: bool


@dataclass
class Substitution(Node):
    opener: str
    body: "Script"
    quoted: bool


Part = Text | Expansion | Substitution


@dataclass
class Word(Node):
    parts: list[Part] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(part.value if isinstance(part, Text) else UNKNOWN for part in self.parts)

    @property
    def bare(self) -> str:
        """This is the word's text with everything that is quoted or expanded blanked out."""
        return "".join(
            part.value if isinstance(part, Text) and not part.quote else UNKNOWN
            for part in self.parts
        )

    @property
    def is_glob(self) -> bool:
        return bool(_SPECIAL.search(self.bare))

    @property
    def has_braces(self) -> bool:
        between = self.bare.partition("{")[2].rpartition("}")[0]
        return "," in between or ".." in between

    @property
    def literal(self) -> str | None:
        if self.is_glob or self.has_braces or self.bare.startswith("~"):
            return None
        return None if UNKNOWN in (text := self.text) else text

    @property
    def has_effects(self) -> bool:
        """It is true if expanding the word twice could differ from expanding it once."""
        return any(
            isinstance(node, Substitution)
            or (
                isinstance(node, Expansion)
                and (node.name in ("", "RANDOM", "SRANDOM") or "=" in node.operator)
            )
            for node in walk(self)
        )


@dataclass
class Assignment(Node):
    name: str
    values: list[Word]  # A subscript comes first.
    is_array: bool = False


@dataclass
class Redirect(Node):
    descriptor: int | None
    operator: str
    target: Word  # A here-document's target is its body.

    @property
    def is_stdin(self) -> bool:
        return self.operator.startswith("<") and not self.descriptor

    @property
    def writes_file(self) -> bool:
        return self.operator in (">", ">>", ">|", "&>", "&>>")


@dataclass
class Simple(Node):
    assignments: list[Assignment] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)

    @property
    def name(self) -> str | None:
        """It is empty if there is no command, and None if it is not known until the script runs."""
        return self.words[0].literal if self.words else ""


@dataclass
class Compound(Node):
    kind: str  # This is the word that opens it, or "function".
    name: str = ""  # This names a function, or a loop's variable.
    words: list[Word] = field(default_factory=list)
    body: "Script" = field(default_factory=list)
    arm_ends: list[int] = field(default_factory=list)  # Each arm of a case ends at one of these.
    redirects: list[Redirect] = field(default_factory=list)


Command = Simple | Compound


@dataclass
class Pipeline(Node):
    commands: list[Command] = field(default_factory=list)
    in_background: bool = False


Script = list[Pipeline]


def children(node: Node) -> list[Node]:
    match node:
        case Word():
            return [*node.parts]
        case Expansion():
            return [*node.operands]
        case Substitution():
            return [*node.body]
        case Assignment():
            return [*node.values]
        case Redirect():
            return [node.target]
        case Simple():
            return [*node.assignments, *node.words, *node.redirects]
        case Compound():
            return [*node.words, *node.redirects, *node.body]
        case Pipeline():
            return [*node.commands]
    return []


def own_nodes(node: Node) -> Iterator[Node]:
    """Yields the nodes below this one, without the commands inside it."""
    for child in children(node):
        if not isinstance(child, Pipeline):
            yield child
            yield from own_nodes(child)


def functions(script: Script) -> dict[str, Compound]:
    return {n.name: n for n in walk(*script) if isinstance(n, Compound) and n.kind == "function"}


def walk(*nodes: Node) -> Iterator[Node]:
    """Yields parents before their children."""
    todo = list(reversed(nodes))
    while todo:
        yield (node := todo.pop())
        todo += reversed(children(node))
