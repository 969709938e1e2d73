"""Listing, creating, forking and bringing back workspaces."""

import unicodedata
from collections import Counter
from datetime import UTC, datetime
from itertools import chain, count, islice
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpResponse

from execution import container_registry
from execution.models import Execution
from execution.services import templates, usage
from webui import links
from webui.forms import name_field, revision_field, set_choices, show_errors_in
from webui.gate import TEAM, WORKSPACE, Visit, page, see_other
from webui.views.executions import summary
from webui.views.settings import policy_choices
from workspaces.models import NO_NETWORK, Workspace
from workspaces.quotas import limits
from workspaces.services import forks, workspaces
from workspaces.stores import figures_of

PAGE = 50


class NewForm(forms.Form):
    name = name_field(help_text="Letters, digits, dots, dashes and underscores.")
    policy = forms.ChoiceField(
        label="Network policy", initial=NO_NETWORK, help_text="What its commands may reach."
    )
    template = forms.ChoiceField(
        required=False, help_text="It starts with that one's files and packages."
    )


class ForkForm(forms.Form):
    name = name_field(label="Name of the fork")
    revision = revision_field()


class NameForm(forms.Form):
    name = name_field()


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


def _matching(rows: QuerySet[Any], query: str, most: int) -> list[Any]:
    """Each word must be in the name or a label. SQLite folds only ASCII, so Python compares."""
    words = _folded(query[:2000]).split()
    if not words:
        return list(rows[:most])

    def matches(name: str, labels: dict[str, str]) -> bool:
        text = _folded(" ".join([name, *(f"{key}={value}" for key, value in labels.items())]))
        return all(word in text for word in words)

    listed = rows.values_list("pk", "name", "labels")
    keys = (key for key, name, labels in listed if matches(name, labels))
    return list(rows.filter(pk__in=list(islice(keys, most))))


def _row(visit: Visit, workspace: Workspace, last: Execution | None) -> dict[str, Any]:
    times = [workspace.created_at]
    if head := figures_of(workspace):
        times.append(datetime.fromtimestamp(head.time_ns / 1e9, UTC))
    if last:
        last.workspace = workspace
        times.append(last.finished_at or last.created_at)
    return {
        "workspace": workspace,
        "url": links.of_workspace(visit.team.name, workspace.name),
        "head": head,
        "active_at": max(times),
        "last": last and summary(last),
    }


@page(TEAM, workspaces.LIST, name="team")
def listing(visit: Visit) -> HttpResponse:
    rows, query = workspaces.list_workspaces(visit.actor), visit.text("q").strip()
    newest = Execution.objects.filter(workspace=OuterRef("pk")).order_by("-id").values("id")[:1]
    ordered = rows.filter(name__gte=visit.text("from")).order_by("name")
    found = _matching(ordered.annotate(last_id=Subquery(newest)), query, PAGE + 1)
    lasts = Execution.objects.in_bulk([0, *(one.last_id for one in found if one.last_id)])
    running = Counter(Execution.objects.active().values_list("active_in", flat=True))
    up = set(container_registry.living().values_list("workspace", flat=True))
    return visit.render(
        "workspaces.html",
        rows=[
            _row(visit, one, lasts.get(one.last_id))
            | {"running": running[one.id], "has_container": one.id in up}
            for one in found[:PAGE]
        ],
        following=found[PAGE].name if found[PAGE:] else None,
        q=query,
        amounts=usage.read(visit.actor) if any(limits.of_row(visit.team)) else None,
    )


@page(TEAM + "/new", workspaces.CREATE, "GET", "POST")
def create(visit: Visit) -> HttpResponse:
    form = NewForm(visit.posted, initial={"template": visit.text("template")})
    names = templates.list_templates(visit.actor).order_by("name").values_list("name", "name")
    set_choices(form, "template", [("", "None"), *names])
    set_choices(form, "policy", policy_choices(visit.actor))
    if form.is_valid():
        with show_errors_in(form):
            fields = dict(form.cleaned_data)
            made = workspaces.create(
                visit.actor, egress={"default": fields.pop("policy")}, **fields
            )
            return see_other(links.of_workspace(visit.team.name, made.name))
    return visit.render("new_workspace.html", form=form)


@page(WORKSPACE + "/fork", forks.FORK, "GET", "POST")
def fork(visit: Visit) -> HttpResponse:
    initial = {"name": f"{visit.workspace.name[:59]}-fork", "revision": visit.text("revision")}
    form = ForkForm(visit.posted, initial=initial)
    if form.is_valid():
        with show_errors_in(form):
            made = forks.fork(visit.actor, visit.workspace, **form.cleaned_data)
            url = links.of_workspace(visit.team.name, made.name)
            return visit.done(f"Forked from {visit.workspace}.", url)
    return visit.render("fork.html", form=form)


@page(TEAM + "/deleted", workspaces.LIST_DELETED)
def deleted(visit: Visit) -> HttpResponse:
    return _render_deleted(visit)


@page(TEAM + "/deleted/<uuid:deleted>/restore", workspaces.UNDELETE, "POST")
def undelete(visit: Visit, deleted: UUID) -> HttpResponse:
    form = NameForm(visit.posted)
    if form.is_valid():
        with show_errors_in(form):
            back = workspaces.undelete(visit.actor, str(deleted), form.cleaned_data["name"])
            return visit.done(f"{back} is back.", links.of_workspace(visit.team.name, back.name))
    return _render_deleted(visit, deleted, form)


def _render_deleted(
    visit: Visit, refused: UUID | None = None, form: NameForm | None = None
) -> HttpResponse:
    """`form` holds the name that was typed for the workspace `refused`, and what was wrong."""
    query, skipped = visit.text("q"), visit.number("skip") or 0
    rows = workspaces.list_deleted(visit.actor).order_by("-deleted_at").select_related("parent")
    found = _matching(rows, query, skipped + PAGE + 1)[skipped:]
    living = Workspace.objects.filter(team=visit.team, deleted_at=None)
    taken = set(living.values_list("name", flat=True))
    problem = (
        " ".join(str(text) for texts in form.errors.values() for text in texts) if form else ""
    )
    shown = [
        (one, form["name"].data or "", problem)
        if form and one.id == refused
        else (one, _free_name(one.name, taken), "")
        for one in found[:PAGE]
    ]
    return visit.render(
        "deleted.html",
        form=form,
        rows=shown,
        refusal=problem if all(one.id != refused for one in found[:PAGE]) else "",
        q=query,
        kept=links.query(q=query or None, skip=skipped or None),
        following=found[PAGE:] and links.query(q=query or None, skip=skipped + PAGE),
    )


def _free_name(name: str, taken: set[str]) -> str:
    others = (f"{name[:56]}-{number}" for number in count(2))
    return next(one for one in chain([name], others) if one not in taken)
