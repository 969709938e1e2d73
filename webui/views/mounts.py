"""A workspace's mounts."""

from typing import Any

from django import forms
from django.http import HttpResponse

from mounts.api.mounts import MountFields
from mounts.models import Mode
from mounts.services import mounts, sources
from webui.forms import VERBATIM, set_choices, show_errors_in
from webui.gate import WORKSPACE, Visit, page
from workspaces.forms import CheckedForm, checked_as
from workspaces.models import Scope


class MountForm(CheckedForm, forms.Form):
    source = forms.ChoiceField()
    path = forms.CharField(
        widget=forms.TextInput(VERBATIM | {"placeholder": "data"}),
        help_text="A directory that is empty, or does not exist yet.",
    )
    mode = forms.ChoiceField(
        choices=Mode.choices, help_text="Read-write needs a source that is writable."
    )

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit.posted)
        may_mount = visit.actor.has(Scope.MANAGE)
        self.sources = list(sources.list_sources(visit.actor).order_by("name")) if may_mount else []
        labelled = [(s.name, f"{s} ({s.kind}{', writable' * s.writable})") for s in self.sources]
        set_choices(self, "source", labelled)

    def check(self, cleaned: dict[str, Any]) -> None:
        self.wanted = checked_as(self, MountFields(data=cleaned))


@page(WORKSPACE + "/mounts", mounts.LIST)
def listing(visit: Visit, form: MountForm | None = None) -> HttpResponse:
    rows = mounts.list_mounts(visit.actor, visit.workspace).order_by("path")
    return visit.render("mounts.html", mounts=rows, form=form or MountForm(visit))


@page(WORKSPACE + "/mounts/add", mounts.CREATE, "POST")
def add(visit: Visit) -> HttpResponse:
    form = MountForm(visit)
    if form.is_valid():
        with show_errors_in(form):
            mount = mounts.create(visit.actor, visit.workspace, **form.wanted)
            return visit.done(f"Mounted at {mount}.", f"{visit.url}/mounts")
    return listing(visit.at(f"{visit.url}/mounts"), form)


@page(WORKSPACE + "/mounts/<int:mount>/refresh", mounts.REFRESH, "POST")
def refresh(visit: Visit, mount: int) -> HttpResponse:
    fresh = mounts.refresh(visit.actor, visit.workspace, mount)
    return visit.done(f"{fresh} matches its source.", f"{visit.url}/mounts")


@page(WORKSPACE + "/mounts/<int:mount>/unmount", mounts.DELETE, "POST")
def unmount(visit: Visit, mount: int) -> HttpResponse:
    mounts.delete(visit.actor, visit.workspace, mount, force="force" in visit.request.POST)
    return visit.done("Unmounted. The source keeps its files.", f"{visit.url}/mounts")
