"""A workspace's relatives: comparing with one, and reviewing and making a merge."""

from functools import partial

from django.http import HttpResponse

from primitives.errors import DeskhandError
from webui import links
from webui.gate import WORKSPACE, Visit, page
from webui.views.history import diff_page, shown_path
from webui.views.undoing import chosen_options, unless_busy
from workspaces.models import Workspace
from workspaces.services import merges
from workspaces.stores import figures_of

_PAGE = 100
_LISTED, _LISTED_SKIPS = 50, 10


def _role(other: Workspace, own: Workspace) -> str:
    return (
        "parent"
        if other.pk == own.parent_id
        else "fork"
        if other.parent_id == own.pk
        else "sibling"
    )


@page(WORKSPACE + "/forks", merges.COMPARE)
def listing(visit: Visit) -> HttpResponse:
    own, rows = visit.workspace, merges.relatives(visit.actor, visit.workspace)
    found = list(rows.filter(name__gte=visit.text("from")).order_by("name")[: _PAGE + 1])
    described = [
        {
            "name": one.name,
            "url": links.of_workspace(visit.team.name, one.name),
            "head": figures_of(one),
            "role": _role(one, own),
        }
        for one in sorted(found[:_PAGE], key=lambda one: one.pk != own.parent_id)
    ]
    following = found[_PAGE].name if found[_PAGE:] else None
    return visit.render("forks.html", rows=described, following=following)


@page(WORKSPACE + "/compare/<name:other>", merges.COMPARE)
def compare(visit: Visit, other: str) -> HttpResponse:
    with merges.comparing(visit.actor, visit.workspace, other, shown_path(visit)) as comparison:
        shown = diff_page(visit, comparison)
    other_url = links.of_workspace(visit.team.name, other)
    return visit.render("compare_forks.html", diff=shown, other=other, other_url=other_url)


@page(WORKSPACE + "/merge/<name:source>", merges.COMPARE)
def review(visit: Visit, source: str, status: int = 200) -> HttpResponse:
    asked = source, visit.number("revision"), shown_path(visit)
    with merges.diffing(visit.actor, visit.workspace, *asked) as merge_diff:
        shown = diff_page(visit, merge_diff.comparison)
    return visit.render(
        "merge.html",
        status,
        diff=shown,
        merge_diff=merge_diff,
        clashes=merge_diff.clashes[:_LISTED],
        skipped=sorted(merge_diff.skipped.items())[:_LISTED_SKIPS],
        source_url=links.of_workspace(visit.team.name, source),
        has_moved=status != 200,
    )


@page(WORKSPACE + "/merge/<name:source>/commit", merges.MERGE, "POST")
def merge(visit: Visit, source: str) -> HttpResponse:
    """It takes the source's revision that was reviewed, whatever the source has done since."""
    asked = source, chosen_options(visit), visit.number("revision")
    work = partial(merges.merge, visit.actor, visit.workspace, *asked)
    try:
        return unless_busy(visit, "Merge", work, f"Merged {source}.")
    except DeskhandError as error:
        if "paths" not in error.more:
            raise
        return review(visit.at(f"{visit.url}/merge/{source}"), source, 409)
