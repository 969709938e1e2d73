"""The routes that show a merge's diff, and make the merge."""

from django.http.response import HttpResponseBase
from rest_framework import serializers

from deskhand import records
from workspaces.api import diffs
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.parsing import RevisionNumber, StrictFields, Text
from workspaces.services import merges
from workspaces.store import replay

_SOURCE = "A fork of this workspace, or its parent."
_REVISION = "Of the source. Default: its newest."


class MergeDiffQuery(diffs.DiffQuery):
    source = Text(help_text=_SOURCE)  # type: ignore[assignment]
    revision = RevisionNumber(help_text=_REVISION)
    format = serializers.ChoiceField(("json", "text", "names"), default="json")


class MergeFields(StrictFields):
    source = Text(help_text=_SOURCE)  # type: ignore[assignment]
    revision = RevisionNumber(help_text=_REVISION)
    on_conflict = serializers.ChoiceField(
        replay.ON_CONFLICT,
        default=replay.FAIL,
        help_text="`skip` keeps this workspace's version, and `overwrite` takes the source's.",
    )
    dry_run = serializers.BooleanField(default=False)


class Merge(Endpoint, path=W + "/merge"):
    @route(
        merges.COMPARE,
        "Show what a merge would change",
        query=MergeDiffQuery,
        lists=records.Difference,
    )
    def get(self, call: Call) -> HttpResponseBase:
        """It leaves out the paths that clash, which a dry run lists."""
        asked = (call.query[name] for name in ("source", "revision", "path"))
        with merges.diffing(call.actor, call.workspace, *asked) as diff:
            return diffs.reply_with_diff(call, diff.comparison, revision=diff.source_revision)

    @route(
        merges.MERGE,
        "Merge a fork or the parent",
        body=MergeFields,
        replies={200: records.Committed},
    )
    def post(self, call: Call) -> Json:
        """It is one revision, which can be undone. A clash is a 409 that lists its `paths`."""
        source, revision = call.body.pop("source"), call.body.pop("revision")
        options = replay.Options(**call.body)
        return diffs.render_replay(
            merges.merge(call.actor, call.workspace, source, options, revision)
        )
