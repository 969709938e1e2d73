"""The client is imported only here, so that help and usage errors need not wait for httpx."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deskhand import Deskhand, Workspace

_RETRIES = 4  # These take two seconds. Somebody is waiting, and the address may just be wrong.


def connect(*, wait_for_restart: bool = False) -> "Deskhand":
    """With `wait_for_restart`, the client retries for as long as a restart of the server takes."""
    from deskhand.client import Deskhand

    return Deskhand() if wait_for_restart else Deskhand(retries=_RETRIES)


@contextmanager
def opened(name: str, *, wait_for_restart: bool = False) -> Iterator["Workspace"]:
    """This never makes the workspace, so a mistyped name is an error."""
    with connect(wait_for_restart=wait_for_restart) as client:
        yield client.workspaces.get(name)
