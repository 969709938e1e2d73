"""Names the processes that are writing files, for a request that must not take those away."""

from collections.abc import Iterable, Iterator
from typing import Any

from computerd.command import Command
from computerd.files.pending import JOBS, Writers
from computerd.inside.open_files import OpenFile
from computerd.jobs import Jobs
from primitives import paths

_NAMED_JOBS = 5


def writers(
    in_use: list[OpenFile],
    closed: Iterable[tuple[bytes, Writers]],
    running: list[Command],
    jobs: Jobs,
) -> Iterator[dict[str, Any]]:
    """`closed` are being written too, by processes that may not have them open just now."""
    commands: dict[int | None, str] = {command.number: command.execution for command in running}
    held = [one for one in in_use if one.is_written]
    for path, pid, mark, command, *_ in held:
        origin = {"execution": commands.get(mark) or jobs.execution_of(mark)}
        yield {
            "path": path,
            "pid": pid,
            "command": command,
            "is_job": mark not in commands,
        } | origin
    named = {paths.raw(one.path) for one in held}
    rest = [(paths.text(path), suspects) for path, suspects in closed if path not in named]
    leaders = [job for job in jobs.listed() if job.pop("ppid") == 1] if rest else []
    for path, suspects in rest:
        for name in suspects.intersection(commands.values()):
            yield {"path": path, "pid": None, "command": None, "is_job": False, "execution": name}
        for job in leaders[:_NAMED_JOBS] if JOBS in suspects else ():
            yield {"path": path, "is_job": True, **job}
