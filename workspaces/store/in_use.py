"""Files that a running process is writing. Taking one away would lose all that it writes later."""

from collections.abc import Iterable
from typing import Any

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store.diff import Change
from workspaces.store.layer import Layer

_LISTED = 100
_REFUSED = "Nothing was done. Stop that first."
_HELD = "This execution's changes are held back. Stop that first, and then apply them."

# It has the keys path, pid, command, execution, is_job and backend.
Writer = dict[str, Any]


class FilesInUse:
    def __init__(self, writers: Iterable[Writer]) -> None:
        self._writers: dict[bytes, list[Writer]] = {}
        for writer in writers:
            self._writers.setdefault(paths.raw(writer["path"]), []).append(writer)

    def require_untouched(self, changes: Iterable[Change]) -> None:
        if self._writers:
            self._refuse(change.path for change in changes if not change.is_directory_time)

    def require_undeleted(self, changes: Iterable[Change]) -> None:
        """The caller holds back an execution's changes if this raises."""
        self._refuse((change.path for change in changes if not change.new), _HELD)

    def require_in_place(self, draft: Layer) -> None:
        """The draft may give them new contents, which reach the process. A file that is not yet
        stored goes with the nearest directory that is."""

        def is_gone(path: bytes) -> bool:
            for stored in (path, *paths.ancestors(path)):
                if before := draft.base.get(stored):
                    now = draft.get(stored)
                    return now is None or now.ino != before.ino
            return False

        self._refuse(filter(is_gone, self._writers))

    def _refuse(self, touched: Iterable[bytes], advice: str = _REFUSED) -> None:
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
            f"{' or '.join(names[:3])}. {advice}"
        )
        raise DeskhandError("EBUSY", message, busy[0], writers=writers)


def _named(writer: Writer) -> str:
    if not writer["is_job"]:
        return f"the running execution {writer['execution']}"
    origin = f" of execution {writer['execution']}" if writer["execution"] else ""
    return f"the background job {writer['pid']} ({writer['command'][:80]!r}){origin}"
