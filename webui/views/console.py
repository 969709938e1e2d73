"""The console: running a command, and finding those that ran."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.http.response import HttpResponseBase

from execution.api import following
from execution.api.executions import Exec
from execution.models import Commit, Execution, ExecutionQuerySet, Status
from execution.requests import AUTO, Request
from execution.services import executions, fates
from webui import links
from webui.forms import VERBATIM, set_choices, show_errors_in, textarea, with_line_feeds
from webui.gate import WORKSPACE, Visit, page, see_other
from webui.views.executions import run_context, summaries
from workspaces import hooks
from workspaces.api.asgi import in_thread
from workspaces.forms import CheckedForm, checked_as

PAGE = 50
_WATCH_SECONDS = 2
_WATCH_ROUNDS = 300
_KEPT = ("backend", "cwd", "commit")  # These fields keep their values for the next command.
_CHANGES = {"kept": "Changed files", "held": "Held back"}


class RunForm(CheckedForm, forms.Form):
    source = forms.CharField(label="Command", strip=False, widget=textarea(3, "ls -la"))
    backend = forms.ChoiceField(initial=AUTO)
    cwd = forms.CharField(
        label="Folder",
        required=False,
        widget=forms.TextInput(VERBATIM | {"placeholder": "/workspace"}),
    )
    commit = forms.ChoiceField(
        label="Keep its changes",
        choices=[
            (Commit.ALWAYS.value, "Always"),
            (Commit.ON_SUCCESS.value, "If it succeeds"),
            (Commit.NEVER.value, "No: a dry run"),
        ],
    )

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit.posted, initial={n: visit.text(n) for n in _KEPT if visit.text(n)})
        self.backends = hooks.execution.backend_names(visit.workspace)
        set_choices(self, "backend", [(name, name) for name in (AUTO, *self.backends)])

    def check(self, cleaned: dict[str, Any]) -> None:
        with show_errors_in(self):
            sent = cleaned | {"source": with_line_feeds(cleaned["source"])}
            checked = checked_as(self, Exec(data=sent))
            self.request_fields: dict[str, Any] = {name: checked.get(name) for name in sent}


def _filtered(visit: Visit, rows: ExecutionQuerySet) -> ExecutionQuerySet:
    if typed := visit.text("q").strip():
        rows = rows.mentioning(typed)
    if visit.text("status") in Status.values:
        rows = rows.filter(status=visit.text("status"))
    if visit.text("changes") == "held":
        rows = rows.filter(name__in=fates.held_names(visit.actor, visit.workspace))
    elif visit.text("changes") == "kept":
        rows = rows.with_revisions()
    return rows


@page(WORKSPACE + "/console", executions.LIST)
def console(visit: Visit, form: RunForm | None = None) -> HttpResponse:
    rows = executions.list_executions(visit.actor, visit.workspace)
    state = _state(visit, rows)
    found, before = visit.page_of(_filtered(visit, rows), PAGE)
    shown = {}
    if name := visit.text("run"):
        shown = run_context(visit, executions.read(visit.actor, visit.workspace, name[:200]))
    return visit.render(
        "console.html",
        form=form or RunForm(visit),
        state=state,
        rows=summaries(visit, found),
        before=before,
        statuses=Status.choices,
        kinds_of_change=_CHANGES.items(),
        kept=[(name, visit.text(name)) for name in (*_KEPT, "run") if visit.text(name)],
        is_filtered=any(map(visit.text, ("q", "status", "changes", "before"))),
        **shown,
    )


@page(WORKSPACE + "/console/live", executions.LIST)
def watch(visit: Visit) -> HttpResponseBase:
    """Says when the list has changed. Fetching that every few seconds would flood the audit log."""
    rows = executions.list_executions(visit.actor, visit.workspace)

    async def changes() -> AsyncIterator[bytes]:
        for _ in range(_WATCH_ROUNDS):  # The browser then reconnects, and is checked again.
            yield following.event(0, "message", await in_thread(_state, visit, rows))
            await asyncio.sleep(_WATCH_SECONDS)

    return following.event_stream(changes())


def _state(visit: Visit, rows: QuerySet[Execution]) -> str:
    active = Execution.objects.filter(active_in=visit.workspace.id).order_by("id")
    newest = rows.order_by("-id").values_list("id", flat=True).first()
    return str([newest, *active.values_list("id", "status")])


@page(WORKSPACE + "/run", executions.START, "POST")
def run(visit: Visit) -> HttpResponse:
    form = RunForm(visit)
    if form.is_valid():
        with show_errors_in(form):
            started = executions.start(visit.actor, visit.workspace, Request(**form.request_fields))
            kept = {name: form.cleaned_data[name] for name in _KEPT}
            return see_other(f"{visit.url}/console{links.query(run=started.name, **kept)}")
    return console(visit.at(f"{visit.url}/console"), form)
