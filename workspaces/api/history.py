"""A workspace's /revisions, /diff, /restore, /snapshots and /purge."""

from typing import Any

from django.http.response import HttpResponseBase
from rest_framework import serializers

from deskhand import records
from primitives import paths
from workspaces.api import diffs
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.entries import format_time, render_conflicts
from workspaces.api.paging import MOST_ROWS, PageQuery, position
from workspaces.api.parsing import RevisionNumber, StrictFields, Text, WorkspacePath
from workspaces.models import validate_name
from workspaces.services import comparisons, history, retention, snapshots, timeline
from workspaces.store import replay
from workspaces.store.snapshots import Snapshot


class LogQuery(PageQuery):
    path = WorkspacePath(default=b"", help_text="Only those that changed it, or what is below it.")
    jobs = serializers.BooleanField(default=True, help_text="False leaves out background jobs'.")


def _render_revision(logged: timeline.LogEntry) -> dict[str, Any]:
    revision, author = logged.revision, logged.revision.author
    return {
        "revision": revision.number,
        "time": format_time(revision.time_ns),
        "actor": author.actor,
        "operation": author.operation,
        "target": None if author.target is None else paths.absolute(author.target),
        "execution": author.execution,
        **{name: author.detail.get(name) for name in ("changes", "undoes", "restores")},
        "jobs_of": author.detail.get("jobs_of", []),
        "uncertain": revision.uncertain,
        "conflicts": render_conflicts(revision.conflicts),
        "snapshots": logged.snapshots,
        "size": revision.size,
        "entries": revision.entries,
    }


class Revisions(Endpoint, path=W + "/revisions"):
    @route(timeline.LIST, "List revisions, newest first", query=LogQuery, lists=records.Revision)
    def get(self, call: Call) -> Json:
        path, limit, start = call.query["path"], call.query["limit"], position(call.query["cursor"])
        found = timeline.list_revisions(
            call.actor, call.workspace, path, min(limit, MOST_ROWS), start, jobs=call.query["jobs"]
        )
        return call.page(map(_render_revision, found.results), found.cursor)


class SpanQuery(diffs.DiffQuery):
    to = RevisionNumber(
        help_text="Default: the newest; without `from`, the newest that is no job's."
    )

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {
            "from": RevisionNumber(help_text="Default: the one before `to`.")
        }


class Diff(Endpoint, path=W + "/diff"):
    @route(comparisons.DIFF, "Compare two revisions", query=SpanQuery, replies=diffs.DIFF_REPLIES)
    def get(self, call: Call) -> HttpResponseBase:
        asked = (call.query[name] for name in ("from", "to", "path"))
        comparison = comparisons.compare(call.actor, call.workspace, *asked)
        return diffs.reply_with_diff(call, comparison, to=comparison.span[1])


class Undo(Endpoint, path=W + "/revisions/(?P<revision>[0-9]{1,18})/undo"):
    @route(
        history.UNDO,
        "Undo one revision",
        body=diffs.ReplayOptions,
        replies={200: records.Committed},
    )
    def post(self, call: Call, revision: str) -> Json:
        """Later work on other paths is kept. A clash is a 409 that lists its `paths`."""
        options = replay.Options(**call.body)
        result = history.undo(call.actor, call.workspace, int(revision), options)
        return diffs.render_replay(result)


class RevisionOrSnapshot(StrictFields):
    revision = RevisionNumber()
    snapshot = Text(default=None, allow_null=True)

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        if None not in (fields["revision"], fields["snapshot"]):
            raise serializers.ValidationError("Give revision or snapshot, not both.")
        return fields


class RestoreFields(RevisionOrSnapshot):
    path = WorkspacePath(default=b"", help_text="Default: the whole tree.")
    dry_run = serializers.BooleanField(default=False)

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        if fields["revision"] is fields["snapshot"] is None:
            raise serializers.ValidationError("Give revision or snapshot.")
        return super().validate(fields)


class Restore(Endpoint, path=W + "/restore"):
    @route(
        history.RESTORE,
        "Put the tree, or one path, back as it was",
        body=RestoreFields,
        replies={200: records.Committed},
    )
    def post(self, call: Call) -> Json:
        return diffs.render_replay(history.restore(call.actor, call.workspace, **call.body))


class NewSnapshot(StrictFields):
    name = Text(validators=[validate_name])
    revision = RevisionNumber(help_text="Default: the newest.")


def _render_snapshot(snapshot: Snapshot) -> dict[str, Any]:
    name, revision, time_ns, actor = snapshot
    return {"name": name, "revision": revision, "actor": actor, "created_at": format_time(time_ns)}


class Snapshots(Endpoint, path=W + "/snapshots"):
    @route(snapshots.LIST, "List snapshots", lists=records.Snapshot)
    def get(self, call: Call) -> Json:
        first, limit = call.query["cursor"].decode("latin-1"), min(call.query["limit"], MOST_ROWS)
        found = snapshots.list_snapshots(call.actor, call.workspace, first, limit + 1)
        following = found[limit].name.encode() if len(found) > limit else None
        return call.page(map(_render_snapshot, found[:limit]), following)

    @route(snapshots.CREATE, "Name a revision", body=NewSnapshot, replies={201: records.Snapshot})
    def post(self, call: Call) -> Json:
        """It is kept until the snapshot is deleted."""
        snapshot = snapshots.create(call.actor, call.workspace, **call.body)
        return _render_snapshot(snapshot)


class OneSnapshot(Endpoint, path=W + "/snapshots/(?P<snapshot>[^/]+)"):
    @route(snapshots.DELETE, "Delete a snapshot")
    def delete(self, call: Call, snapshot: str) -> None:
        snapshots.delete(call.actor, call.workspace, snapshot)


class PurgeFields(StrictFields):
    path = WorkspacePath()


class Purge(Endpoint, path=W + "/purge"):
    @route(
        retention.PURGE,
        "Remove a path from all history",
        body=PurgeFields,
        replies={200: records.Purged},
    )
    def post(self, call: Call) -> Json:
        """It cannot be undone. Commands are cancelled, and writers wait until it is over."""
        purged = retention.purge_path(call.actor, call.workspace, call.body["path"].rstrip(b"/"))
        copies = [{"path": paths.absolute(path), "revision": at} for path, at in purged.copies]
        return {"revision": purged.revision.number, "copies": copies}
