"""What a model is told about an execution: its output's two ends, and all that went wrong."""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from execution import screen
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
_CONTROLS = re.compile(r"[\0-\x08\x0b-\x1f]")
_GARBLED_CHARACTERS = 500
# So much of each end of a stream is rendered. Progress bars shrink to almost nothing.
RENDERED_BYTES = 512 << 10
_ENDINGS = {
    Status.TIMED_OUT: "It timed out. Raise timeout_ms, or run it in the background.",
    Status.CANCELLED: "It was killed.",
}


class _HeadAndTail:
    """Keeps the first and last `most` bytes of a stream."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._head, self._tail = bytearray(), bytearray()
        self._skipped = self._skipped_lines = 0

    def add(self, data: bytes) -> None:
        room = self._most - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (surplus := len(self._tail) - self._most) > 0:
            self._skipped += surplus
            self._skipped_lines += self._tail.count(b"\n", 0, surplus)
            del self._tail[:surplus]

    def ends(self, render: Callable[[bytes], str]) -> "_Ends":
        head, tail = bytes(self._head), bytes(self._tail)
        raw = b"" if render is _as_it_is else head + tail * (not self._skipped)
        frame = tail.partition(b"\n")[0].find(b"\r", 0, -1)
        if self._skipped and (self._skipped_lines or frame < 0 or render is _as_it_is):
            return _Ends(raw, render(head).encode(), render(tail).encode(), self._skipped_lines)
        # Anything that was skipped is frames of one progress bar.
        return _Ends(raw, render(head + tail[frame if self._skipped else 0 :]).encode())


class _Ends(NamedTuple):
    raw: bytes  # The head was rendered from this. `read` counts its lines, and not the rows.
    head: bytes
    tail: bytes | None = None  # Without one, the head is the whole stream.
    lines_between: int = 0

    @property
    def size(self) -> float:
        return len(self.head) if self.tail is None else math.inf

    def within(self, room: int, path: str) -> str:
        if self.size <= room:
            return self.head.decode()
        head = self.head[: room // 3]
        head = head[: head.rfind(b"\n") + 1 or whole_characters(head)]
        tail = (self.head if self.tail is None else self.tail)[-(room * 2 // 3) :]
        tail = tail[tail.find(b"\n", 0, len(tail) // 2) + 1 :]
        offset = screen.lines_behind(self.raw, head.count(b"\n")) + 1
        more = json.dumps({"path": path, "offset": offset})
        lines = (self.head + (self.tail or b"")).count(b"\n") + self.lines_between
        lines -= (head + tail).count(b"\n")
        gap = plural(lines, "line") if lines else "a part of this line"
        note = f"[Left out: {gap}. To see it all, call read with {more}.]"
        start = head.decode().removesuffix("\n")
        return f"{start}\n{note}\n{tail.decode(errors='ignore')}"


def _as_it_is(data: bytes) -> str:
    return data.decode(errors="replace")


def legible(shown: str) -> str:
    """Spells out control characters, as `cat -v` does, and keeps little of what is no text, since
    each such character costs a model a token or more."""
    unreadable = shown.count("\ufffd")
    if unreadable > _GARBLED_CHARACTERS and 5 * unreadable > len(shown):
        start, end = shown[:_GARBLED_CHARACTERS], shown[-_GARBLED_CHARACTERS:]
        shown = f"{start}\n[Left out: much that is not UTF-8. Use xxd, or iconv.]\n{end}"
    return _CONTROLS.sub(lambda found: f"^{ord(found[0]) + 64:c}", shown)


def plain(printed: str | bytes) -> str:
    """Returns what a terminal would show."""
    data = printed if isinstance(printed, bytes) else printed.encode(errors="replace")
    return legible(screen.text_of(data))


def _streams(context: Context, execution: Execution, room: int) -> dict[str, _HeadAndTail]:
    kept = {name: _HeadAndTail(max(room, RENDERED_BYTES)) for name in STREAMS.values()}
    reader = OutputReader(execution.output_path)
    for record in reader.printed():
        kept[STREAMS[record.stream]].add(record.data)
    if may_grow(execution):  # The tool `output` goes on from here.
        shown = {"shown": reader.count}
        Bookmark.objects.update_or_create(shown, execution=execution, actor=context.actor.name)
    return kept


def _fitted(
    kept: dict[str, _HeadAndTail], render: Callable[[bytes], str], execution: str, room: int
) -> tuple[dict[str, str], bool]:
    """Also says whether anything is left out. A short stream leaves its share to the other."""
    ends = {name: one.ends(render) for name, one in kept.items()}
    sizes = [one.size for one in ends.values()]
    texts = {
        name: one.within(int(max(room // 2, room - other)), output_path(execution, name))
        for (name, one), other in zip(ends.items(), reversed(sizes), strict=True)
    }
    return texts, sum(sizes) > room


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
    text = plain(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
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
    kept = _streams(context, execution, room)
    streams, is_cut = _fitted(kept, _as_it_is, execution.name, room)
    on_screen = {} if context.actor.parent else _fitted(kept, plain, execution.name, room)[0]
    stdout, stderr = (on_screen.get(name, "").removesuffix("\n") for name in streams)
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
