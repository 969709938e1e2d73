"""How files look in replies."""

from datetime import UTC, datetime
from typing import Any

from rest_framework import serializers

from primitives import paths
from workspaces.api.parsing import Fields, Mode, Query, WorkspacePath
from workspaces.services.writing import Written
from workspaces.store import Entry
from workspaces.store.nodes import FILE, KIND_NAMES, SYMLINK


class EntryReply(Fields):
    path = WorkspacePath()
    name = serializers.CharField()
    type = serializers.ChoiceField(list(KIND_NAMES.values()))
    size = serializers.IntegerField()
    mode = Mode()
    mtime = serializers.DateTimeField()
    hash = serializers.CharField(allow_null=True, help_text="BLAKE3 of a file's bytes; its ETag.")
    target = serializers.CharField(allow_null=True)


class Conflict(Fields):
    path = WorkspacePath()


class WrittenReply(EntryReply):
    revision = serializers.IntegerField()
    conflicts = Conflict(many=True, help_text="If another writer changed it during the upload.")


class Changes(Fields):
    added = serializers.IntegerField()
    modified = serializers.IntegerField()
    deleted = serializers.IntegerField()


class Skipped(Conflict):
    reason = serializers.CharField()


class SourceQuery(Query):
    path = WorkspacePath(default=b"", help_text="Default: /workspace.")
    revision = serializers.IntegerField(min_value=0, default=None, help_text="Default: the newest.")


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
        "hash": node.data.hex() if node.kind == FILE else None,
        "target": paths.text(node.data) if node.kind == SYMLINK else None,
    }


def render_written(written: Written) -> dict[str, Any]:
    conflicts = [{"path": paths.absolute(path)} for path in written.revision.conflicts]
    return render_entry(written.entry) | {
        "revision": written.revision.number,
        "conflicts": conflicts,
    }
