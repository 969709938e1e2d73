"""The processes that commands have left running."""

import signal
from typing import Any, NamedTuple

from computerd.command import GRACE_SECONDS, Command
from computerd.link import Link
from workspaces.store import DeskhandError


class Origin(NamedTuple):
    execution: str
    actor: str


class Jobs:
    def __init__(self, link: Link) -> None:
        self.exist = False
        self._link = link
        self._origins: dict[int | None, Origin] = {}  # By mark.
        self._actors: set[str] = set()  # All that have run commands since there was no job.

    def adopt(self, command: Command) -> None:
        """When a command has ended."""
        marks = {row[2] for row in self._table()} if self._link.is_busy else set()
        self.exist = bool(marks)
        if command.number in marks:
            self._origins[command.number] = Origin(command.execution, command.actor)
        self._actors = self._actors | {command.actor} if marks else set()

    def refresh(self) -> list[str]:
        """Returns the executions that may have had jobs since the last time."""
        origins, marks = self._origins, {row[2] for row in self._table()} if self.exist else set()
        self.exist = bool(marks)
        self._origins = {mark: origin for mark, origin in origins.items() if mark in marks}
        return [origin.execution for origin in origins.values()]

    def executions(self) -> list[str]:
        return [origin.execution for origin in self._origins.values()]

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
        return len(doomed)
