"""Files that a running process is writing. Taking one away would lose all that it writes later."""

from collections.abc import Callable, Iterable
from typing import Any

from workspaces.models import Workspace
from workspaces.store import DeskhandError, paths
from workspaces.store.diff import Change
from workspaces.store.layer import Layer

_LISTED = 100

# Each takes `thorough`, and gives {path, pid, command, execution, is_job, backend}.
sources: list[Callable[[Workspace, bool], list[dict[str, Any]]]] = []


class OpenFiles:
    def __init__(self, workspace: Workspace, *, thorough: bool = False) -> None:
        """Make it before taking the store's lock, which the container may be waiting for. With
        `thorough`, it also has files that are being written without staying open."""
        self._writers: dict[bytes, list[dict[str, Any]]] = {}
        for writer in (one for source in sources for one in source(workspace, thorough)):
            self._writers.setdefault(paths.raw(writer["path"]), []).append(writer)

    def require_untouched(self, changes: Iterable[Change]) -> None:
        if self._writers:
            self._refuse(change.path for change in changes if not change.is_directory_time)

    def require_in_place(self, draft: Layer) -> None:
        """It may give them new contents, which reach the process. A file that is not yet stored
        goes with the nearest directory that is."""

        def is_gone(path: bytes) -> bool:
            for place in (path, *paths.ancestors(path)):
                if before := draft.base.get(place):
                    now = draft.get(place)
                    return now is None or now.ino != before.ino
            return False

        self._refuse(filter(is_gone, self._writers))

    def _refuse(self, touched: Iterable[bytes]) -> None:
        if not (busy := sorted(self._writers.keys() & touched)):
            return
        writers = [
            writer | {"path": paths.absolute(path)}
            for path in busy[:_LISTED]
            for writer in self._writers[path]
        ][:_LISTED]
        names = list(dict.fromkeys(map(_named, writers)))
        others = f" and {len(busy) - 1} more" * (len(busy) > 1)
        message = (
            f"{paths.absolute(busy[0])}{others} {'are' if others else 'is'} being written by "
            f"{' or '.join(names[:3])}. Nothing was done. Stop that first, or choose other paths."
        )
        raise DeskhandError("EBUSY", message, busy[0], writers=writers)


def _named(writer: dict[str, Any]) -> str:
    if not writer["is_job"]:
        return f"the running execution {writer['execution']}"
    origin = f" of execution {writer['execution']}" if writer["execution"] else ""
    return f"the background job {writer['pid']} ({writer['command'][:80]!r}){origin}"
