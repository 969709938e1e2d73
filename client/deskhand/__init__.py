"""The Python client and the `deskhand` command. Nothing in this package imports Django."""

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deskhand.client import AsyncDeskhand, Deskhand
    from deskhand.errors import DeskhandError
    from deskhand.executions import AsyncExecution, Execution
    from deskhand.records import Result
    from deskhand.workspace import AsyncWorkspace, Workspace

__all__ = [
    "AsyncDeskhand",
    "AsyncExecution",
    "AsyncWorkspace",
    "Deskhand",
    "DeskhandError",
    "Execution",
    "Result",
    "Workspace",
]


def installed_version() -> str:
    from importlib.metadata import PackageNotFoundError, version

    for distribution in ("deskhand", "deskhand-client"):
        with suppress(PackageNotFoundError):
            return version(distribution)
    return ""


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports a name on first use, so that a command which needs no httpx does not load it."""
        for home in ("errors", "records", "executions", "workspace", "client") * (name in __all__):
            if found := getattr(import_module(f"deskhand.{home}"), name, None):
                return found
        raise AttributeError(f"module 'deskhand' has no attribute {name!r}")
