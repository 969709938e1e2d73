"""What a tool is, what it is given, and what it gives back."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from execution.models import Execution
from primitives import paths
from toolkit.arguments import Arguments
from workspaces.access import Action, Actor
from workspaces.models import Workspace

SKIPPED = [".git", "node_modules", ".venv", "__pycache__"]  # Searches leave these out by default.


@dataclass(frozen=True)
class Context:
    actor: Actor
    workspace: Workspace
    origin: str  # Links start with this.
    output_bytes: int


class Media(NamedTuple):
    media_type: str
    data: bytes


@dataclass(frozen=True)
class Outcome:
    """`text` and `media` are for a model, and `data` for a program."""

    text: str
    data: dict[str, Any] = field(default_factory=dict)
    media: tuple[Media, ...] = ()
    is_error: bool = False


class Started(NamedTuple):
    """A tool returns this after starting an execution. The caller waits, in its own way, and then
    asks for the outcome."""

    execution: Execution
    outcome: Callable[[Execution], Outcome]


class Waiting(NamedTuple):
    """A tool returns this to wait for something. The caller polls until it gets an outcome."""

    poll: Callable[[], Outcome | None]


Reply = Outcome | Started | Waiting


@dataclass(frozen=True)
class Tool:
    name: str
    run: Callable[..., Reply]
    description: str
    action: Action  # Its scopes decide who sees the tool.
    arguments: type[Arguments]
    returns: str  # This is the TypeScript type of `Outcome.data`.
    about_text: str = ""  # This explains `Outcome.text`, which Code Mode does not get.
    about_workspace: Callable[[Actor, Workspace], str] | None = None
    # This gives more about some arguments, by name, since a description must stay short.
    about_arguments: Callable[[Actor, Workspace], dict[str, str]] | None = None
    needs_container: bool = False


def tool(action: Action, arguments: type[Arguments], **fields: Any) -> Callable[[Any], Tool]:
    """Makes a tool of a function, whose name and docstring are what models see."""

    def define(run: Callable[..., Reply]) -> Tool:
        description = " ".join(str(run.__doc__).split())
        return Tool(run.__name__, run, description, action, arguments, **fields)

    return define


def quoted(path: str | bytes) -> str:
    """Puts a name on one line. An odd one becomes a JSON string, so that it cannot pose as other
    output."""
    text = paths.absolute(path) if isinstance(path, bytes) else path
    return text if text.isprintable() and text == text.strip() else json.dumps(text)


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def continue_hint(reason: str, **arguments: Any) -> str:
    named = json.dumps({name: value for name, value in arguments.items() if value is not None})
    return f"[{reason} To go on, call again with the same arguments and {named}.]"


def truncate(text: str, most_bytes: int) -> str:
    return text[:most_bytes].encode(errors="backslashreplace")[:most_bytes].decode(errors="ignore")
