"""The output that a model has not yet seen, and waiting for more of it."""

import json
import time
from collections import deque
from typing import Any

from execution import lifecycle, screen
from execution.api.replies import render_summary
from execution.models import Bookmark, Execution, Status
from execution.output import may_grow
from execution.services import containers
from primitives.output import STREAMS, OutputReader, tail_start
from toolkit.definition import Context, Outcome, Waiting
from toolkit.tools import reports
from toolkit.tools.reading import output_path
from workspaces.access import Actor

_QUIET_SECONDS = 0.4
_PATIENCE_SECONDS = 3
_START_SECONDS = 120
_LINE_BYTES = 4096


def _bookmark(actor: Actor, execution: Execution) -> Bookmark:
    return Bookmark.objects.get_or_create(execution=execution, actor=actor.name)[0]


def _move(actor: Actor, execution: Execution, **to: int) -> None:
    Bookmark.objects.filter(pk=_bookmark(actor, execution).pk).update(**to)


def end_of(execution: Execution) -> int:
    """Returns the number of its last record."""
    reader = OutputReader(execution.output_path, 1 << 62)
    deque(reader.records(), maxlen=0)
    return reader.count


def note_input(actor: Actor, execution: Execution, position: int) -> None:
    _move(actor, execution, awaited=position, awaited_bytes=0)


def _take(actor: Actor, execution: Execution, room: int) -> str:
    """Of too much it returns the end, which in a log is what matters."""
    path, shown = execution.output_path, _bookmark(actor, execution).shown
    start, skip = max(tail_start(path, max(room, reports.RENDERED_BYTES)), (shown, 0))
    reader, pieces, size = OutputReader(path, start), [], 0
    for record in reader.printed():
        pieces.append((record.stream, record.data[skip if record.number == start + 1 else 0 :]))
        if (size := size + len(pieces[-1][1])) >= max(room, reports.RENDERED_BYTES):
            break
    _move(actor, execution, shown=max(reader.count, shown))
    whole = reports.legible("".join(screen.texts(pieces))).encode()
    text = whole[-room:].decode(errors="ignore")
    if (start, skip) == (shown, 0) and not reader.has_gap and len(whole) <= room:
        return text
    more = json.dumps({"path": output_path(execution.name, "stdout")})
    return f"[Earlier output is left out. To see it, or stderr, call read with {more}.]\n{text}"


def outcome(context: Context, execution: Execution, *, is_first: bool = False) -> Outcome:
    """The status is read before the output, so that a final one comes with all of it."""
    reply = render_summary(execution)
    text = _take(context.actor, execution, context.output_bytes)
    containers.commit_work_of(execution)  # A model may read next what it sees was written.
    reply["restarted"] = reply["restarted"] if is_first else None
    if execution.is_final:
        facts = reports.facts(execution, reply | {"jobs": []})
        facts += ["[Its jobs may print more.]"] * may_grow(execution)
    else:
        tools = f"output, wait, {'input, ' * execution.interactive}kill"
        state = f"[Execution {execution.name} is {execution.status}. For it, use: {tools}.]"
        facts = [state, *reports.troubles(reply)]
    data = {name: reply[name] for name in ("id", "status", "exit_code", "restarted")}
    rows = [text.removesuffix("\n") or "[No new output.]", *facts]
    return Outcome("\n".join(rows), data | {"output": text}, is_error=bool(reply["error"]))


def when_quiet(context: Context, execution: Execution, position: int | None = None) -> Waiting:
    """Waits until it has printed something behind `position` and then paused, as at a prompt."""
    began = changed = time.monotonic()
    seen, has_printed, running_since = position or 0, False, None

    def poll() -> Outcome | None:
        nonlocal seen, changed, has_printed, running_since
        current, now = lifecycle.refresh(execution), time.monotonic()
        reader = OutputReader(execution.output_path, seen)
        if sum(1 for _ in reader.printed()):
            seen, changed, has_printed = reader.count, now, True
        # A background execution has its report once its container has started it.
        if current.status == Status.RUNNING and (current.report != "{}" or not current.background):
            running_since = running_since or now
        is_quiet = has_printed and now - changed > _QUIET_SECONDS
        is_late = now > (
            running_since + _PATIENCE_SECONDS if running_since else began + _START_SECONDS
        )
        is_due = current.is_final or is_quiet or is_late
        return outcome(context, current, is_first=position is None) if is_due else None

    return Waiting(poll)


class LineFinder:
    """A prompt counts as a line, though it has no end yet."""

    def __init__(self, actor: Actor, execution: Execution, query: Any) -> None:
        self._actor, self._execution, self._query = actor, execution, query
        bookmark = _bookmark(actor, execution)
        self._reader = OutputReader(execution.output_path, bookmark.awaited)
        self._start = bookmark.awaited + 1, bookmark.awaited_bytes
        self._open = dict.fromkeys(STREAMS, b"")
        self._has_come = False

    def has_come(self) -> bool:
        self._has_come = self._has_come or self._search()
        return self._has_come

    def _search(self) -> bool:
        for number, stream, data, _ in self._reader.printed():
            end = self._start[1] if number == self._start[0] else 0
            for piece in data[end:].splitlines(keepends=True):
                line, end = self._open[stream] + piece, end + len(piece)
                self._open[stream] = b"" if line.endswith(b"\n") else line[-_LINE_BYTES:]
                if self._query.search(screen.text_of(line).rstrip("\n").encode()):
                    _move(self._actor, self._execution, awaited=number - 1, awaited_bytes=end)
                    return True
        return False
