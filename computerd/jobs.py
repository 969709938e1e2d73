"""The processes that commands have left running. A job's mark is its command's number."""

import math
import signal
import time
from typing import Any, NamedTuple

from computerd.command import GRACE_SECONDS, Command
from computerd.link import Link
from primitives.errors import DeskhandError

_LISTED = 100
_REMEMBERED_PATHS = 10_000
_BUSY_SECONDS = 5
_LONG_AGO = -math.inf, -math.inf


class Origin(NamedTuple):
    execution: str
    actor: str


class Jobs:
    def __init__(self, link: Link) -> None:
        self.exist = False
        self._link = link
        self._origins: dict[int | None, Origin] = {}  # By mark.
        self._actors: set[str] = set()  # Those that a job without a mark may belong to.
        self._ended: set[str] = set()
        self._written: dict[bytes, tuple[float, float]] = {}  # The last two times for each.

    def adopt(self, command: Command) -> None:
        """When a command has ended."""
        marks = {row[2] for row in self._table()} if self._link.is_busy else set()
        self.exist = bool(marks)
        if command.number in marks:
            self._origins[command.number] = Origin(command.execution, command.actor)
        self._actors.add(command.actor)
        self._clear_actors(marks)

    def refresh(self) -> None:
        """Call it before a look, so that a job's last write is seen."""
        marks = {row[2] for row in self._table()} if self.exist else set()
        self.exist = bool(marks)
        self._clear_actors(marks)
        if ended := self._origins.keys() - marks:
            self._ended.update(self._origins.pop(mark).execution for mark in ended)
            self._written = dict.fromkeys(self._written, _LONG_AGO)  # It may have been the writer.

    def _clear_actors(self, marks: set[int | None]) -> None:
        if marks <= self._origins.keys():
            self._actors = {self._origins[mark].actor for mark in marks}

    def origins(self) -> list[str]:
        """The executions that have had jobs since the jobs' last revision."""
        return sorted(self._ended.union(o.execution for o in self._origins.values()))[:_LISTED]

    def note_revision(self, written: list[bytes]) -> None:
        self._ended.clear()
        for path in written:
            self._written[path] = self._written.pop(path, _LONG_AGO)[1], time.monotonic()
        for path in list(self._written)[:-_REMEMBERED_PATHS]:
            del self._written[path]

    def have_written(self, path: bytes) -> bool:
        return path in self._written

    def busy_paths(self) -> list[bytes]:
        """Lists the paths that were in two of their revisions just now. Any thread may ask."""
        now, times = time.monotonic(), self._written.copy().items() if self.exist else ()
        return [path for path, (one, two) in times if max(now - two, two - one) < _BUSY_SECONDS]

    def _table(self) -> list[tuple[int, int, int | None, str]]:
        def parse(pid: Any, parent: Any, mark: Any, line: Any) -> tuple[int, int, int | None, str]:
            return int(pid), int(parent), None if mark is None else int(mark), str(line)[:500]

        return self._link.rows({"op": "jobs"}, "jobs", parse)

    def execution_of(self, mark: int | None) -> str | None:
        origin = self._origins.get(mark)
        return origin and origin.execution

    def listed(self) -> list[dict[str, Any]]:
        return [
            {"pid": pid, "ppid": parent, "command": line, "execution": self.execution_of(mark)}
            for pid, parent, mark, line in self._table()
        ]

    def kill(self, pid: int) -> None:
        request = {"op": "kill_job", "pid": pid, "signal": signal.SIGTERM, "grace": GRACE_SECONDS}
        if self._link.ask(request).get("error"):
            raise DeskhandError("ENOENT", f"There is no background job {pid}.")

    def kill_marked(self, marks: set[int | None]) -> None:
        request = {"op": "kill_marked", "marks": list(marks), "signal": signal.SIGKILL, "grace": 0}
        if marks:
            self._link.ask(request)

    def _owners(self, mark: int | None) -> set[str]:
        """A job that has shed its mark may be anyone's."""
        origin = self._origins.get(mark)
        return {origin.actor} if origin else set(self._actors)

    def owners(self) -> list[str]:
        table = self._table() if self.exist else []
        return sorted({actor for row in table for actor in self._owners(row[2])})

    def kill_those_of(self, actor: str) -> int:
        doomed = [row[2] for row in self._table() if actor in self._owners(row[2])]
        self.kill_marked(set(doomed))
        self._actors.discard(actor)
        return len(doomed)
