"""What a tool is, what it is given, and what it gives back."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from execution.models import Execution
from primitives import paths
from workspaces.access import Action, Actor
from workspaces.api.parsing import StrictFields
from workspaces.models import Workspace


@dataclass(frozen=True)
class Context:
    actor: Actor
    workspace: Workspace
    origin: str  # For links.
    room: int  # Bytes of output.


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
    """The caller waits, in its own way, and then asks for the outcome."""

    execution: Execution
    outcome: Callable[[Execution], Outcome]


class Arguments(StrictFields):
    noun = "argument"

    def to_internal_value(self, data: Any) -> Any:
        """Models send null for what they mean to leave out."""
        if isinstance(data, dict):
            data = {name: value for name, value in data.items() if value is not None}
        return super().to_internal_value(data)


@dataclass(frozen=True)
class Tool:
    name: str
    action: Action  # Its scopes decide who sees the tool.
    arguments: type[Arguments]
    run: Callable[..., Outcome | Started]
    description: str
    returns: str  # `data`, as a TypeScript type.
    shows: str = ""  # How to take `text`, which Code Mode does not get.
    particulars: Callable[[Actor, Workspace], str] | None = None  # More, about one workspace.


def shown(path: str | bytes) -> str:
    """A name on one line. An odd one is a JSON string, so that it cannot pose as other output."""
    text = paths.absolute(path) if isinstance(path, bytes) else path
    return text if text.isprintable() and text == text.strip() else json.dumps(text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def go_on(reason: str, **arguments: Any) -> str:
    named = json.dumps({name: value for name, value in arguments.items() if value is not None})
    return f"[{reason} To go on, call again with the same arguments and {named}.]"


def cut(text: str, room: int) -> str:
    """Its start, in at most `room` bytes."""
    return text[:room].encode(errors="backslashreplace")[:room].decode(errors="ignore")
