"""How an execution looks in a reply."""

import base64
import json
from typing import Any

from django.conf import settings
from rest_framework import serializers

from deskhand import records
from egress import denials
from execution import output
from execution.models import Execution, Status
from primitives.output import STREAMS, whole_characters
from workspaces.api.entries import format_time
from workspaces.store.diff import no_changes
from workspaces.store.revisions import uncertain_paths

_LISTED_VALUE_BYTES = 4096
_COLUMNS = (
    "actor backend status exit_code truncated duration_ms revision encoding output_dropped "
    "commit purged background interactive tty"
).split()
_TIME = serializers.DateTimeField()


class Result(records.Summary):
    """The client's `Result` decodes these two fields."""

    stdout: str
    stderr: str
    results: records.Results


def encode(data: bytes, encoding: str) -> str:
    return data.decode(errors="replace") if encoding == "utf8" else base64.b64encode(data).decode()


def render_conflicts(paths: list[str]) -> list[dict[str, str]]:
    return [{"path": path} for path in paths]


def _value(execution: Execution, most_bytes: int) -> Any:
    if execution.status not in (Status.COMPLETED, Status.FAILED):
        return None
    try:
        is_shown = execution.value_path.stat().st_size <= most_bytes
        return json.loads(execution.value_path.read_bytes()) if is_shown else None
    except FileNotFoundError:
        return None


def render_listed(execution: Execution) -> dict[str, Any]:
    return render_summary(execution, _LISTED_VALUE_BYTES)


def render_summary(execution: Execution, value_bytes: int = 1 << 62) -> dict[str, Any]:
    report = json.loads(execution.report)
    until = None if execution.purged else report.get("held_until")
    times = {n: getattr(execution, n) for n in ("created_at", "started_at", "finished_at")}
    return {
        "id": execution.name,
        **{name: getattr(execution, name) for name in _COLUMNS},
        "value": _value(execution, value_bytes),
        "committed": execution.revision is not None or bool(report.get("revisions")),
        "held_until": format_time(until) if until and execution.was_held else None,
        "changes": report.get("changes", no_changes()),
        "conflicts": render_conflicts(report.get("conflicts", [])),
        "skipped": report.get("skipped", []),
        "overlapped_with": report.get("overlapped_with", []),
        "uncertain": uncertain_paths(report),
        **denials.read(execution.denied_path),
        "error": report.get("error"),
        "backend_reason": execution.backend_reason or None,
        "parent": execution.parent or None,
        "revisions": report.get("revisions", []),
        "session": execution.session or None,
        "kernel": execution.kernel or None,
        "jobs": report.get("jobs", []),
        "restarted": report.get("restarted"),
        "source": execution.source[:1000],
        **{name: time and _TIME.to_representation(time) for name, time in times.items()},
    }


def render_execution(execution: Execution) -> dict[str, Any]:
    reply = render_summary(execution)
    reply["results"] = output.results(execution) if execution.kernel else []
    reply["truncated"] |= output.has_lost_start(execution.output_path)
    limit = settings.MAX_REPLY_OUTPUT_BYTES
    for stream, data in output.heads(execution.output_path, limit).items():
        if len(data) > limit:
            reply["truncated"], data = True, data[:limit]
            if execution.encoding == "utf8":
                data = data[: whole_characters(data)]
        reply[STREAMS[stream]] = encode(data, execution.encoding)
    return reply
