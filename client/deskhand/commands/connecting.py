"""The client is imported only here, so that help and usage errors need not wait for httpx."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deskhand import Deskhand, Workspace

_RETRIES = 4  # About two seconds: somebody is waiting, and the address may just be wrong.


def connect(*, patient: bool = False) -> "Deskhand":
    """A patient client waits out a restart of the server."""
    from deskhand.client import Deskhand

    return Deskhand() if patient else Deskhand(retries=_RETRIES)


@contextmanager
def opened(name: str, *, patient: bool = False) -> Iterator["Workspace"]:
    """Never makes it, so a mistyped name is an error."""
    with connect(patient=patient) as client:
        yield client.workspaces.get(name)
