"""How files look in replies."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from rest_framework import serializers

from primitives import paths
from workspaces.api.parsing import Query, WorkspacePath
from workspaces.services.writing import Written
from workspaces.store import Entry
from workspaces.store.nodes import FILE, KIND_NAMES, SYMLINK


class SourceQuery(Query):
    path = WorkspacePath(default=b"", help_text="Default: /workspace.")
    revision = serializers.IntegerField(min_value=0, default=None, help_text="Default: the newest.")


class Nanoseconds(serializers.IntegerField):
    def __init__(self) -> None:
        text = "The time of modification, in nanoseconds since 1970. Default: now."
        super().__init__(min_value=-(2**63) + 1, max_value=2**63 - 1, default=None, help_text=text)


def format_time(time_ns: int) -> str:
    seconds, nanoseconds = divmod(time_ns, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{nanoseconds:09}Z"


def render_entry(entry: Entry) -> dict[str, Any]:
    """Uses no serializer, which would take ten times as long on a large page."""
    path, node = entry
    return {
        "path": paths.absolute(path),
        "name": paths.text(paths.split(path)[1]),
        "type": KIND_NAMES[node.kind],
        "size": node.size,
        "mode": f"{node.mode:04o}",
        "mtime": format_time(node.mtime_ns),
        "hash": node.data.hex() or None if node.kind == FILE else None,
        "target": paths.text(node.data) if node.kind == SYMLINK else None,
    }


def render_conflicts(overwritten: Iterable[bytes]) -> list[dict[str, str]]:
    return [{"path": paths.absolute(path)} for path in overwritten]


def render_skipped(reasons: Iterable[tuple[bytes, str]]) -> list[dict[str, str]]:
    return [{"path": paths.absolute(path), "reason": reason} for path, reason in reasons]


def render_written(written: Written) -> dict[str, Any]:
    return render_entry(written.entry) | {
        "revision": written.revision.number,
        "conflicts": render_conflicts(written.revision.conflicts),
    }
