"""Where workspaces live: all on this machine, or each on one node of a cluster.

`Placement` is both the interface and what a single machine does, which is mostly nothing.
`cluster.placement` has the other implementation, and `settings.PLACEMENT` names the one in use.
"""

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.utils.functional import SimpleLazyObject
from django.utils.module_loading import import_string

from workspaces.models import Workspace
from workspaces.store.database import Database

F = TypeVar("F", bound=Callable[..., Any])

remote_functions: dict[str, Callable[..., Any]] = {}


def remote(name: str) -> Callable[[F], F]:
    """Lets other nodes call a function by this name. Its arguments may be actors, rows and JSON,
    and its result comes back only if it is a tuple."""

    def register(function: F) -> F:
        remote_functions[name] = function
        return function

    return register


class Figures(NamedTuple):
    revision: int
    size: int
    entries: int
    time_ns: int
    stored_bytes: int


class Placement:
    # Finding a workspace

    def here(self, prefix: str = "") -> dict[str, UUID]:
        """Returns a filter for this node's workspaces, or with "workspace__" for related rows."""
        return {}

    def has_files(self, workspace: Workspace) -> bool:
        """Says whether this node is the workspace's home and has its folder already."""
        return True

    def fetch(self, workspace: Workspace) -> None:
        """Returns once its folder is on this node. Raises Moved if its home is another."""

    def adopt(self, workspace: Workspace) -> None:
        """Makes this node the home of a new workspace, before its row is saved."""

    def discard(self, folder_name: str) -> None:
        """Deletes this node's folder of a workspace."""
        shutil.rmtree(Path(settings.DATA_DIR, "workspaces", folder_name), ignore_errors=True)

    def erase(self, workspace: Workspace) -> None:
        """Deletes every copy of its files, for good."""
        if workspace.folder.exists():
            shutil.rmtree(workspace.folder)

    # Its replica

    def require_replicating(self, workspace: Workspace) -> None:
        """Raises while its replica cannot be written, so that only one change is left in doubt."""

    def mark_changed(self, workspace: Workspace, *names: str, erase: bool = False) -> None:
        """Queues changed files beside the store for replication; a folder's name ends in a slash.
        With `erase`, nothing that has been deleted may stay in the replica."""

    def wait_replicated(
        self, workspace: Workspace, db: Database | None = None, *, always: bool = False
    ) -> None:
        """Returns once a failover could take back nothing that its folder holds now. Without
        `always`, it allows the loss window of DESKHAND_UNSAFE_SHIP_SECONDS."""

    def is_behind(self, workspace: Workspace) -> bool:
        """Says whether it has changes that wait to be replicated."""
        return False

    def note_expired(self, workspace: Workspace, needed_bytes: int) -> None:
        """Reports that history has expired from the store, while the replica still holds it."""

    def with_figures(self, rows: QuerySet[Workspace]) -> QuerySet[Workspace]:
        """Selects what `figures` reads along with the rows."""
        return rows

    def figures(self, workspace: Workspace) -> Figures | None:
        """Returns the workspace's figures if they are known without opening the store."""
        return None

    def replica_copy(self, workspace: Workspace) -> AbstractContextManager[Path | None]:
        """Restores its replica, if it has one, into a scratch folder."""
        return nullcontext()

    # Other nodes. Each function must be marked `remote`.

    def call_at_home(self, workspace: Workspace, function: Callable[..., Any], *args: Any) -> Any:
        """Calls the function on the workspace's home, which is chosen now if there is none."""
        return function(*args)

    def call_if_at_home(self, workspace: Workspace, function: Callable[[Workspace], None]) -> None:
        """Calls the function on the home if that is alive. Otherwise nothing runs there to stop."""
        function(workspace)

    def call_everywhere(self, function: Callable[..., None], *args: Any) -> None:
        function(*args)

    def is_leader(self) -> bool:
        """Says whether this node runs the cluster-wide periodic tasks. Two nodes may believe so for
        a moment, without harm."""
        return True

    # Starting and stopping this node

    def migrating(self) -> AbstractContextManager[None]:
        """Keeps other nodes from setting up the control database meanwhile."""
        return nullcontext()

    def check_keys(self) -> None:
        """Raises if this node's keys differ from the other nodes'."""

    def join(self) -> None:
        """Records or checks what all nodes share, once the control database is migrated."""

    def start(self, url: str | None) -> None:
        """Prepares the node as `serve` starts. `url` is given if it runs the web server."""

    def serve(self, application: Any, why_not_started: Callable[[], str | None]) -> Any:
        """Starts the web process's share of the node's work, and wraps its ASGI application."""
        return application

    def is_taking_work(self, *, needs_worker: bool = False) -> bool:
        """Says whether the other nodes may give it workspaces."""
        return True

    def stop(self, *, resign: bool) -> None:
        """Finishes replicating once the server has stopped. `resign` also gives up the lease."""


placement = cast(Placement, SimpleLazyObject(lambda: import_string(settings.PLACEMENT)()))
