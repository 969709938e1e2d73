"""A revision's page, and comparing two."""

from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

from django.http import HttpResponse

from execution.services import executions
from primitives.errors import DeskhandError
from webui.gate import WORKSPACE, Visit, page
from webui.render import diffs
from workspaces.api.files import path_in_url
from workspaces.services import comparisons, timeline
from workspaces.store.undo_status import UNDONE


def shown_path(visit: Visit) -> bytes:
    return path_in_url(visit.request.GET.get("path", ""))


def diff_page(
    visit: Visit, comparison: comparisons.Comparison, within: bytes = b""
) -> diffs.DiffPage:
    if not visit.text("ignored"):
        comparison = comparison.without_ignored(shown_path(visit) or within)
    return diffs.page(comparison, visit.number("first") or 0, visit.text("encoding"))


def diff_between(
    visit: Visit, start: int | None, end: int | None, within: bytes = b""
) -> diffs.DiffPage:
    path = shown_path(visit) or within
    return diff_page(
        visit, comparisons.compare(visit.actor, visit.workspace, start, end, path), within
    )


class Offer(NamedTuple):
    """A page offers to undo, apply or restore the files of its diff."""

    verb: str
    label: str
    action: str
    only: str  # The page shows only this path, so its button changes only that.
    fields: dict[str, Any]


def offer(
    visit: Visit, diff: diffs.DiffPage, verb: str, action: str, **fields: Any
) -> Offer | None:
    count, only = diff.total + diff.ignored, shown_path(visit)
    if not (count and visit.actor.has("write")):
        return None
    label = verb
    if only:
        label += " only this file" if count == 1 else f" only these {count:,} files"
    elif count > len(diff.files):
        label += f" all {count:,} files" if count > 1 else " the ignored file"
    return Offer(verb, label, action, quote(only), fields)


def offer_to_undo(
    visit: Visit, diff: diffs.DiffPage, undone: timeline.Undone, action: str
) -> dict[str, Any]:
    is_all_shown = len(diff.files) == diff.total and not diff.ignored
    is_left = undone.undo_status != UNDONE and not (
        is_all_shown and len(undone.paths) == diff.total
    )
    return {"undone": undone, "offer": offer(visit, diff, "Undo", action) if is_left else None}


@page(WORKSPACE + "/revisions/<number:number>", comparisons.DIFF)
def revision(visit: Visit, number: int) -> HttpResponse:
    actor, workspace = visit.actor, visit.workspace
    info = timeline.read_revision(actor, workspace, number)
    author, rows = info.revision.author, executions.list_executions(actor, workspace)
    execution = rows.filter(name=author.execution or "").first()
    others = author.detail.get("overlapped_with")
    show = partial(visit.render, "revision.html", info=info, execution=execution, others=others)
    try:
        diff = diff_between(visit, None, number)
        undone = timeline.how_undone(actor, workspace, lambda _: [info.revision], diff.differences)
    except DeskhandError as error:
        if error.code != "EEXPIRED":
            raise
        return show(no_diff=error.message)
    if author.operation.startswith("mount."):  # Only its source changes a mount so.
        return show(diff=diff)
    return show(diff=diff, **offer_to_undo(visit, diff, undone, f"{visit.request.path}/undo"))


@page(WORKSPACE + "/compare", comparisons.DIFF)
def compare(visit: Visit) -> HttpResponse:
    diff = diff_between(visit, visit.number("from"), visit.number("to"))
    sides = [timeline.read_revision(visit.actor, visit.workspace, n or 0) for n in diff.span]
    return visit.render("compare.html", diff=diff, sides=sides)
