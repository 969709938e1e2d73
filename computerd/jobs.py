"""What runs in the background: the processes that commands have left running, and the commands
that are committed as they go. A job's mark is its command's number."""

import math
import signal
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from computerd.agent_connection import AgentConnection, optional_int
from computerd.command import GRACE_SECONDS, Command
from computerd.files.pending import JOBS, Writers, in_background
from computerd.inside.open_files import OpenFile
from computerd.inside.processes import SUBSHELL
from primitives import paths
from primitives.errors import DeskhandError

_LISTED = 100
_NAMED_JOBS = 5
_REMEMBERED_PATHS = 10_000
_BUSY_SECONDS = 5
_EXEC_SECONDS = 0.02
_LONG_AGO = -math.inf, -math.inf


class Origin(NamedTuple):
    execution: str
    actor: str


class _Process(NamedTuple):
    pid: int
    parent: int
    mark: int | None
    command: str


def _process(pid: Any, parent: Any, mark: Any, line: Any) -> _Process:
    return _Process(int(pid), int(parent), optional_int(mark), str(line)[:500])


class Jobs:
    def __init__(self, agent: AgentConnection) -> None:
        self.continuous: list[Command] = []
        self._agent = agent
        self._left: list[_Process] = []  # These were left running, at the last look.
        self._cells: dict[int, int | None] = {}  # Each running cell's mark has its kernel's pid.
        self._origins: dict[int | None, Origin] = {}  # The key is a mark.
        self._actors: set[str] = set()  # A job without a mark may belong to any of these.
        self._ended: set[str] = set()
        self._written: dict[bytes, tuple[float, float]] = {}  # Each has its last two times.

    @property
    def exist(self) -> bool:
        return bool(self._left or self.continuous)

    def writers(self) -> Writers:
        named = frozenset(command.writer for command in self.continuous)
        return named | {JOBS} if self._left else named

    def forget(self) -> None:
        self._left = []

    def lend_to_cell(self, mark: int, kernel: int | None) -> None:
        """A kernel is no job while it runs a cell."""
        self._cells[mark] = kernel
        earlier = {one.mark for one in self._left if one.pid == kernel}
        self._left = self._without_cells(self._left)
        for unused in earlier - {one.mark for one in self._left}:
            self._origins.pop(unused, None)

    def _without_cells(self, table: list[_Process]) -> list[_Process]:
        kernels = set(self._cells.values())
        return [one for one in table if one.mark not in self._cells and one.pid not in kernels]

    def adopt(self, command: Command, kernel: int | None = None) -> None:
        """Takes over the processes that a command left when it ended."""
        self._cells.pop(command.number, None)
        self._left = self._table() if self._agent.is_busy else []
        if any(one.command == SUBSHELL for one in self._tops(command.number)):
            time.sleep(_EXEC_SECONDS)  # It may have been forked just now, and not yet have a name.
            self._left = self._table()
        marks = {one.mark for one in self._left}
        if command.number in marks:
            self._origins[command.number] = Origin(command.execution, command.actor)
        tops = self._tops(command.number, kernel)[:_LISTED]
        command.left_running = [{"pid": one.pid, "command": one.command} for one in tops]
        self._actors.add(command.actor)
        self._clear_actors(marks)

    def _tops(self, mark: int, kernel: int | None = None) -> list[_Process]:
        own = {one.pid: one for one in self._left if one.mark == mark and one.pid != kernel}
        return [one for one in own.values() if one.parent not in own]

    def refresh(self) -> None:
        """Call it before a scan, so that a job's last write is seen."""
        self._left = self._table() if self._left else []
        marks = {one.mark for one in self._left}
        self._clear_actors(marks)
        if ended := self._origins.keys() - marks:
            self._ended.update(self._origins.pop(mark).execution for mark in ended)
            self._written = dict.fromkeys(self._written, _LONG_AGO)  # It may have been the writer.

    def _clear_actors(self, marks: set[int | None]) -> None:
        if marks <= self._origins.keys():
            self._actors = {self._origins[mark].actor for mark in marks}

    def origins(self) -> list[str]:
        """Lists the executions that have had jobs since the jobs' last revision."""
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

    def _table(self) -> list[_Process]:
        return self._without_cells(self._agent.rows({"op": "jobs", "marks": []}, "jobs", _process))

    def _continuous(self) -> dict[int | None, str]:
        return {command.number: command.execution for command in self.continuous}

    def execution_of(self, mark: int | None) -> str | None:
        origin = self._origins.get(mark)
        return origin.execution if origin else self._continuous().get(mark)

    def listed(self) -> list[dict[str, Any]]:
        """Lists the processes of background executions, terminals and kernels too."""
        table = self._agent.rows({"op": "jobs", "marks": [*self._continuous()]}, "jobs", _process)
        return [
            {"pid": pid, "ppid": parent, "command": line, "execution": self.execution_of(mark)}
            for pid, parent, mark, line in table
        ]

    def name_writers(
        self,
        in_use: list[OpenFile],
        closed: Iterable[tuple[bytes, Writers]],
        running: list[Command],
    ) -> Iterator[dict[str, Any]]:
        """Names the commands and jobs that are writing files. `closed` are being written too, by
        processes that may not have them open just now."""
        commands: dict[int | None, str] = {command.number: command.execution for command in running}
        held = [one for one in in_use if one.is_written]
        for path, pid, mark, command, *_ in held:
            execution = commands.get(mark) or self.execution_of(mark)
            process = {"pid": pid, "command": command, "is_job": mark not in commands}
            yield {"path": path, **process, "execution": execution}
        named = {paths.raw(one.path) for one in held}
        rest = [(paths.text(path), suspects) for path, suspects in closed if path not in named]
        leaders = [job for job in self.listed() if job.pop("ppid") == 1] if rest else []
        for path, suspects in rest:
            for name in suspects.intersection(commands.values()):
                process = {"pid": None, "command": None, "is_job": False}
                yield {"path": path, **process, "execution": name}
            for job in leaders[:_NAMED_JOBS] if in_background(suspects) else ():
                yield {"path": path, "is_job": True, **job}

    def kill(self, pid: int) -> None:
        request = {"op": "kill_job", "pid": pid, "signal": signal.SIGTERM, "grace": GRACE_SECONDS}
        if self._agent.ask(request | {"marks": [*self._continuous()]}).get("error"):
            raise DeskhandError("ENOENT", f"There is no background job {pid}.")

    def kill_marked(self, marks: set[int | None]) -> None:
        request = {"op": "kill_marked", "marks": list(marks), "signal": signal.SIGKILL, "grace": 0}
        if marks:
            self._agent.ask(request)

    def note_end(self, command: Command) -> None:
        """What a continuous command wrote lately is no longer being written."""
        self.continuous.remove(command)
        self._written = dict.fromkeys(self._written, _LONG_AGO)

    def _owners(self, mark: int | None) -> set[str]:
        """A job that has shed its mark may be anyone's."""
        origin = self._origins.get(mark)
        return {origin.actor} if origin else set(self._actors)

    def owners(self) -> list[str]:
        table = self._table() if self._left else []
        return sorted({actor for _, _, mark, _ in table for actor in self._owners(mark)})

    def kill_those_of(self, actor: str) -> int:
        marks = [mark for _, _, mark, _ in self._table() if actor in self._owners(mark)]
        self.kill_marked(set(marks))
        self._actors.discard(actor)
        return len(marks)
