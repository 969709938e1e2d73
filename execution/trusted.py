"""The `ws:*` modules that the host offers to JavaScript, and what their functions are given."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connections

from execution.models import Execution
from isolates.files import OUTSIDE, Files
from isolates.host import Run
from isolates.javascript.trusted import Functions
from primitives.errors import DeskhandError
from workspaces.access import Action, Actor, operation

_CALL = Action("module.call", ())
_registered: dict[str, dict[str, Callable[..., Any]]] = {}


@dataclass(frozen=True)
class Caller:
    """Each function gets this as its first argument. The others are untrusted JSON."""

    actor: str
    workspace: str
    execution: str
    may_write: bool
    _run: Run = field(repr=False)
    _files: Files = field(repr=False)

    def read_file(self, path: str) -> bytes:
        """Reads the file as the execution sees it. It raises once the execution has ended."""
        with self._run.turn():
            return self._files.read_whole(_absolute(path))

    def write_file(self, path: str, content: bytes) -> None:
        """Adds the file to the execution's revision. It raises once the execution has ended."""
        with self._run.turn():
            self._files.write(_absolute(path), 0o644, False, content)


def _absolute(path: str) -> str:
    return path if path.startswith("/") else f"/workspace/{path}"


def register(name: str, functions: dict[str, Callable[..., Any]]) -> None:
    """Offers the functions as the async exports of `ws:NAME`."""
    if name in _registered or not all(map(str.isidentifier, [name.replace("-", "_"), *functions])):
        raise ImproperlyConfigured(f"ws:{name} is taken, or has a name that is not an identifier.")
    if not all(callable(f) and not inspect.iscoroutinefunction(f) for f in functions.values()):
        raise ImproperlyConfigured(f"ws:{name} may export only plain functions, and none async.")
    _registered[name] = functions


def register_configured() -> None:
    for entry in settings.TRUSTED_MODULES:
        name, _, path = entry.partition("=")
        try:
            module = import_module(path)
            functions = {export: getattr(module, export) for export in module.__all__}
        except (ImportError, AttributeError, ValueError) as error:
            expected = "NAME=a.python.module that has __all__"
            message = f"DESKHAND_TRUSTED_MODULES must list {expected}. {entry}: {error}."
            raise ImproperlyConfigured(message) from error
        register(name, functions)


def bind(execution: Execution, run: Run, files: Files) -> Functions:
    workspace = execution.workspace
    caller = Caller(
        execution.actor, workspace.name, execution.name, execution.may_write, run, files
    )
    actor = Actor(execution.actor, workspace.team_id, frozenset(), workspace.id)

    def call(module: str, name: str, *arguments: Any) -> Any:
        with operation(actor, _CALL, workspace, f"ws:{module}.{name}", execution.name):
            return _registered[module][name](caller, *arguments)

    return guarded({m: {n: partial(call, m, n) for n in names} for m, names in _registered.items()})


def guarded(functions: Functions) -> Functions:
    """Wraps functions so that agent code can call them, each call in a thread of its own."""

    def call(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            try:
                inspect.signature(function).bind(*arguments)
            except TypeError:
                raise DeskhandError("EINVAL", "It takes fewer arguments.") from None
            return function(*arguments)
        except DeskhandError as error:
            if error.code == OUTSIDE:
                raise DeskhandError("EACCES", error.message) from None
            raise
        finally:
            connections.close_all()  # This thread ends with the call.

    return {m: {n: partial(call, f) for n, f in some.items()} for m, some in functions.items()}
