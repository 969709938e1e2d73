"""Diffs and the outcome of an undo, in requests and replies."""

from typing import Any

from django.http import JsonResponse
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers

from deskhand import records
from primitives import paths
from workspaces.api import streams
from workspaces.api.endpoint import Call
from workspaces.api.entries import render_conflicts, render_skipped
from workspaces.api.paging import MOST_ROWS, PageQuery, page_of, position
from workspaces.api.parsing import StrictFields, WorkspacePath
from workspaces.services.comparisons import Comparison, Shown
from workspaces.store import replay
from workspaces.store.nodes import KIND_NAMES

_PATCH = "text/x-diff"


class DiffQuery(PageQuery):
    path = WorkspacePath(default=b"", help_text="Only at and below this.")
    format = serializers.ChoiceField(
        ("json", "text", "names", "patch"),
        default="json",
        help_text="`text` has patches to read, decoded from each file's encoding. `names` leaves "
        "the patches out. `patch` is all of them, raw and of any size.",
    )
    ignored = serializers.BooleanField(default=True, help_text="False leaves out what git ignores.")


DIFF_REPLIES = {
    (200, "application/json"): page_of(records.Difference),
    (200, _PATCH): OpenApiTypes.BINARY,
}


def _render(shown: Shown) -> dict[str, Any]:
    path, old, new, old_path, ignored_at = shown.difference
    fields = {
        "path": paths.absolute(path),
        "change": shown.difference.change,
        "old_path": None if old_path is None else paths.absolute(old_path),
        "patch": None if shown.patch is None else paths.text(shown.patch),
        "binary": shown.is_binary,
        "ignored": ignored_at is not None,
        "truncated": not shown.is_whole,
    }
    sides: dict[str, Any] = {}
    for prefix, node in (("", new), ("old_", old)):
        values = (KIND_NAMES[node.kind], f"{node.mode:04o}", node.size) if node else (None,) * 3
        sides |= zip((f"{prefix}type", f"{prefix}mode", f"{prefix}size"), values, strict=True)
    return fields | sides


def reply_with_diff(call: Call, comparison: Comparison, **pinned: object) -> HttpResponseBase:
    query = call.query
    comparison = comparison if query["ignored"] else comparison.without_ignored()
    if query["format"] == "patch":
        return streams.download(comparison.whole_patch(), b"changes.patch", _PATCH)
    first, limit = position(query["cursor"]) or 0, min(query["limit"], MOST_ROWS)
    as_text = query["format"] == "text"
    results, following = comparison.page(first, limit, query["format"] != "names", as_text)
    span = dict(zip(("from", "to"), comparison.span, strict=True))
    cursor = None if following is None else b"%d" % following
    return JsonResponse(call.page(map(_render, results), cursor, **pinned) | span)


class ReplayOptions(StrictFields):
    paths = serializers.ListField(
        child=WorkspacePath(), default=None, allow_null=True, min_length=1, help_text="Only these."
    )
    on_conflict = serializers.ChoiceField(replay.ON_CONFLICT, default=replay.FAIL)
    dry_run = serializers.BooleanField(default=False)


def render_replay(result: replay.Replayed) -> dict[str, Any]:
    return {
        "revision": result.revision and result.revision.number,
        "changes": result.changes,
        "conflicts": render_conflicts(result.conflicts[: replay.LISTED]),
        "skipped": render_skipped(sorted(result.skipped.items())[: replay.LISTED]),
    }
