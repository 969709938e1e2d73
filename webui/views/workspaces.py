"""Listing, creating, forking, deleting and bringing back workspaces."""

import json
from collections import Counter
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import OuterRef, Q, Subquery
from django.http import HttpResponse

from execution import container_registry
from execution.models import Execution
from execution.services import templates, usage
from primitives.errors import DeskhandError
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
    rows, words = workspaces.list_workspaces(visit.actor), visit.text("q").split()
    for word in words[:10]:
        key, is_pair, value = word[:200].partition("=")
        found_in = Q(name__icontains=word[:200])
        for is_escaped in (True, False):  # SQLite keeps JSON with escapes, and PostgreSQL without.
            name, text = (json.dumps(part, ensure_ascii=is_escaped)[1:-1] for part in (key, value))
            found_in |= Q(labels__icontains=f'"{name}": "{text}' if is_pair else name)
        rows = rows.filter(found_in)
    newest = Execution.objects.filter(workspace=OuterRef("pk")).order_by("-id").values("id")[:1]
    ordered = rows.filter(name__gte=visit.text("from")).order_by("name")
    found = list(ordered.annotate(last_id=Subquery(newest))[: PAGE + 1])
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
        q=" ".join(words),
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


@page(WORKSPACE + "/delete", workspaces.DELETE, "POST")
def delete(visit: Visit) -> HttpResponse:
    workspace = visit.workspace
    if visit.request.POST.get("confirm", "").strip() != workspace.name:
        raise DeskhandError("EINVAL", f"To delete it, type its name: {workspace.name}.")
    workspaces.delete(visit.actor, workspace)
    until = f"{workspace.erased_at:%Y-%m-%d %H:%M} UTC"
    return visit.done(
        f"Deleted {workspace}. An admin can bring it back until {until}.", visit.team_url
    )


@page(TEAM + "/deleted", workspaces.LIST_DELETED)
def deleted(visit: Visit) -> HttpResponse:
    rows = workspaces.list_deleted(visit.actor).order_by("-deleted_at")
    found = rows.filter(name__icontains=visit.text("q")[:200])[: PAGE + 1]
    return visit.render("deleted.html", rows=found[:PAGE], has_more=len(found) > PAGE)


@page(TEAM + "/deleted/<uuid:deleted>/restore", workspaces.UNDELETE, "POST")
def undelete(visit: Visit, deleted: UUID) -> HttpResponse:
    form = ForkForm({"name": visit.request.POST.get("name")})
    if not form.is_valid():
        raise DeskhandError("EINVAL", f"name: {form.errors['name'][0]}")
    back = workspaces.undelete(visit.actor, str(deleted), form.cleaned_data["name"])
    return visit.done(f"{back} is back.", links.of_workspace(visit.team.name, back.name))
