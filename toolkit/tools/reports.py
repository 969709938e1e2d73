"""What a model is told about an execution: its output's two ends, and all that went wrong."""

import json
import re
from collections.abc import Sequence
from typing import Any

from execution.api.replies import render_summary
from execution.models import Bookmark, Execution, Status
from execution.output import may_grow
from primitives.output import STREAMS, OutputReader, whole_characters
from toolkit.definition import Context, Outcome, plural, quoted, truncate
from toolkit.tools.reading import output_path

_LISTED = 5
_ALWAYS = ("id", "status", "exit_code", "stdout", "stderr", "truncated", "revision", "backend")
_IF_ANY = """value error denied network_errors conflicts skipped uncertain held_until jobs
restarted""".split()
_COLOURS = re.compile(r"\x1b\[[0-9;?]{0,50}[A-Za-z]")
_ESCAPES = re.compile(r"\x1b(\[[0-?]{0,200}[ -/]?[@-~]|\][^\a\x1b]{0,2000}(\a|\x1b\\)|[ -/]?[0-~])")
_REDRAWN = re.compile(r"^.*\r(?=.)", re.MULTILINE)
_ENDINGS = {
    Status.TIMED_OUT: "It timed out. Raise timeout_ms, or run it in the background.",
    Status.CANCELLED: "It was killed.",
}


class _HeadAndTail:
    """Keeps the first and last `room` bytes of a stream."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._head, self._tail = b"", bytearray()
        self.size = self._lines = 0

    def add(self, data: bytes) -> None:
        self._head += data[: self._room - len(self._head)]
        self._tail += data
        del self._tail[: -self._room]
        self.size, self._lines = self.size + len(data), self._lines + data.count(b"\n")

    def within(self, room: int, path: str) -> str:
        if self.size <= room:
            return self._head.decode(errors="replace")
        head, tail = self._head[: room // 3], bytes(self._tail[-(room * 2 // 3) :])
        head = head[: head.rfind(b"\n") + 1 or whole_characters(head)]
        tail = tail[tail.find(b"\n", 0, len(tail) // 2) + 1 :]
        more = json.dumps({"path": path, "offset": head.count(b"\n") + 1})
        lines = self._lines - head.count(b"\n") - tail.count(b"\n")
        gap = f"{plural(lines, 'line')}, {plural(self.size - len(head) - len(tail), 'byte')}"
        note = f"[Left out: {gap}. To see them, call read with {more}.]"
        start = head.decode(errors="replace").removesuffix("\n")
        return f"{start}\n{note}\n{tail.decode(errors='replace')}"


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text)


def plain(text: str, execution: Execution) -> str:
    """Of a terminal's line that was drawn again, as a progress bar is, only the last form stays."""
    if not execution.tty:
        return _COLOURS.sub("", text)
    return _REDRAWN.sub("", re.sub(r"\r\r?\n", "\n", without_escapes(text))).replace("\r", "")


def _streams(context: Context, execution: Execution, room: int) -> tuple[dict[str, str], bool]:
    """A short stream leaves its share to the other."""
    ends = {name: _HeadAndTail(room) for name in STREAMS.values()}
    reader = OutputReader(execution.output_path)
    for record in reader.printed():
        ends[STREAMS[record.stream]].add(record.data)
    if may_grow(execution):  # The tool `output` goes on from here.
        shown = {"shown": reader.count}
        Bookmark.objects.update_or_create(shown, execution=execution, actor=context.actor.name)
    total = sum(one.size for one in ends.values())
    texts = {
        name: one.within(max(room // 2, room - total + one.size), output_path(execution.name, name))
        for name, one in ends.items()
    }
    return texts, total > room


def _listed(title: str, items: list[str]) -> list[str]:
    """Returns a line that names the first few items, or no line if there are none."""
    first = [truncate(item, 500) for item in items[:_LISTED]]
    rest = [f"and {len(items) - _LISTED} more"] if len(items) > _LISTED else []
    return [f"[{title}: {'; '.join(first + rest)}]"] if items else []


def describe_changes(reply: dict[str, Any]) -> list[str]:
    counts = ", ".join(f"{count} {how}" for how, count in reply["changes"].items() if count)
    numbers = [reply["revision"]] if reply["revision"] else reply.get("revisions", [])
    fate = ", ".join(map(str, [*numbers[:3], "…", numbers[-1]] if numbers[_LISTED:] else numbers))
    fate = f"revision{'s' * (len(numbers) > 1)} {fate}" if numbers else "not kept"
    if reply.get("held_until"):
        fate = f'held back, for diff with {{"execution": "{reply.get("id")}"}}'
    conflicts = [quoted(one["path"]) for one in reply["conflicts"]]
    uncertain = [quoted(path) for path in reply.get("uncertain", ())]
    skipped = [f"{quoted(one['path'])}: {one['reason']}" for one in reply["skipped"]]
    return [
        *[f"[Files: {'; '.join(filter(None, (counts, fate)))}]"] * bool(counts or numbers),
        *_listed("Overwrote newer changes to", conflicts),
        *_listed("Another command or a job may have written", uncertain),
        *_listed("Left out", skipped),
    ]


def _returned(value: Any, room: int) -> list[str]:
    if value is None:
        return []
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    short = truncate(text, room)
    note = "[The result is cut. Return less, or write it to a file and read that.]"
    return ["[Result]", short, *[note] * (len(short) < len(text))]


def troubles(reply: dict[str, Any]) -> list[str]:
    return [
        *([f"[{reply['restarted']['message']}]"] if reply["restarted"] else []),
        *_listed("Denied by the network policy", [one["message"] for one in reply["denied"]]),
        *_listed("Could not connect", [one["message"] for one in reply["network_errors"]]),
    ]


def facts(execution: Execution, reply: dict[str, Any]) -> list[str]:
    """Describes how an execution ended."""
    code = "" if execution.exit_code is None else f"Exit code {execution.exit_code}. "
    jobs = [f"pid {job['pid']}, {quoted(job['command'])}" for job in reply["jobs"]]
    return [
        f"[{code}Execution {execution.name}, on {execution.backend}.]",
        *_listed("Error", [reply["error"]["message"]] if reply["error"] else []),
        *[f"[{_ENDINGS.get(Status(execution.status))}]"] * (execution.status in _ENDINGS),
        *["[It printed too much, and the end was not kept.]"] * execution.truncated,
        *describe_changes(reply),
        *_listed("Still running, for the tools output, wait and kill", jobs),
        *troubles(reply),
    ]


def outcome(
    context: Context, execution: Execution, *, must_succeed: bool = False, shown: Sequence[str] = ()
) -> Outcome:
    """`shown` are rows that follow the output."""
    reply = render_summary(execution)
    value = shown or _returned(reply["value"], context.output_bytes * 3 // 4)
    room = context.output_bytes - len("".join(value).encode())
    streams, is_cut = _streams(context, execution, room)
    stdout, stderr = (plain(text, execution).removesuffix("\n") for text in streams.values())
    rows = [
        *[stdout] * bool(stdout),
        *["[stderr]", stderr] * bool(stderr),
        *value,
        *facts(execution, reply),
    ]
    has_run = execution.status == Status.FAILED and not (reply["error"] or must_succeed)
    data = reply | streams | {"truncated": execution.truncated or is_cut}
    if context.actor.parent:  # Code often returns all of this to the model.
        data = {name: data[name] for name in _ALWAYS} | {n: data[n] for n in _IF_ANY if data[n]}
    is_error = execution.status != Status.COMPLETED and not has_run
    return Outcome("\n".join(rows), data, is_error=is_error)
