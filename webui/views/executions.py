"""The console, and an execution's page."""

import asyncio
import json
import signal
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.utils.safestring import SafeString

from egress.gateway.records import ACTION as REQUEST
from execution import lifecycle, output
from execution.api import following
from execution.api.executions import Exec, download_output
from execution.api.replies import render_listed, render_summary
from execution.models import Commit, Execution, Status
from execution.requests import AUTO, Request
from execution.services import backends, changes, executions
from primitives.errors import DeskhandError
from primitives.output import OutputReader
from webui import links
from webui.forms import VERBATIM, set_choices, show_errors_in, textarea, with_line_feeds
from webui.gate import WORKSPACE, Visit, page, see_other
from webui.render import renderer, results
from webui.render.plain import visible, visible_lines
from webui.render.terminal import Terminal
from webui.review import proposals
from webui.review.search import by_index
from webui.views.history import diff_page, shown_path
from workspaces import hooks
from workspaces.api.asgi import in_thread
from workspaces.forms import CheckedForm, checked_as
from workspaces.services import events, history

PAGE = 50
_REQUESTS = 200
_WATCH_SECONDS = 2
_WATCH_ROUNDS = 300
_VALUE_CHARACTERS = 100_000
_KEPT = ("backend", "cwd", "commit")  # These fields keep their values for the next command.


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


def summary(execution: Execution) -> dict[str, Any]:
    times = {"created_at": execution.created_at, "is_final": execution.is_final}
    return render_listed(execution) | times | {"has_changes": execution.has_changes}


@page(WORKSPACE + "/console", executions.LIST)
def console(visit: Visit, form: RunForm | None = None) -> HttpResponse:
    rows = executions.list_executions(visit.actor, visit.workspace)
    state = _state(visit, rows)
    if visit.text("status") in Status.values:
        rows = rows.filter(status=visit.text("status"))
    found, before = visit.page_of(rows, PAGE)
    shown = {}
    if name := visit.text("run"):
        shown = _run_context(visit, executions.read(visit.actor, visit.workspace, name[:200]))
    return visit.render(
        "console.html",
        form=form or RunForm(visit),
        state=state,
        rows=[summary(one) for one in found],
        before=before,
        statuses=Status.choices,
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
    return console(visit, form)


def _run_context(visit: Visit, execution: Execution) -> dict[str, Any]:
    may_grow, records = output.may_grow(execution), OutputReader(execution.output_path).records()
    is_javascript = backends.kind_of(execution.backend) == "javascript"
    lines = [visible(line) for line in execution.source.removesuffix("\n").split("\n")]
    language = execution.kernel or ("js" if is_javascript else "bash")
    source = renderer.highlighted(lines, language=language)
    value = render_summary(execution)["value"]
    return {
        "run": summary(execution),
        "run_url": f"{visit.url}/executions/{execution.name}",
        "source": SafeString("\n".join(source)),
        "output": SafeString("".join(Terminal().step(records, is_last=not may_grow))),
        "may_grow": may_grow,
        "has_lost_start": output.has_lost_start(execution.output_path),
        **results.shown(output.results(execution) if execution.kernel else []),
        "typed": quote(execution.source),
        "value": None if value is None else _pretty(value),
    }


def _pretty(value: Any) -> str:
    text = ""
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value):
        if len(text := text + piece) > _VALUE_CHARACTERS:
            return visible_lines(text[:_VALUE_CHARACTERS]) + " […]"
    return visible_lines(text)


def _requests(visit: Visit, name: str) -> dict[str, Any]:
    others = Q(workspace_id=visit.workspace.id, action=REQUEST)
    rows = by_index(events.list_events(visit.actor), Q(execution=name), others).order_by("seq")
    found, shown = list(rows[: _REQUESTS + 1]), {}
    for event in found[:_REQUESTS]:
        detail = event.details
        one = {"event": event, "detail": detail, "can_propose": proposals.can_propose(event)}
        shown[detail.get("tunnel", event.seq)] = one  # A tunnel's second event says more.
    return {"requests": list(shown.values()), "has_more_requests": len(found) > _REQUESTS}


@page(WORKSPACE + "/executions/<name:name>", executions.READ, name="execution")
def show(visit: Visit, name: str) -> HttpResponse:
    actor, workspace = visit.actor, visit.workspace
    execution = executions.read(actor, workspace, name)
    last = max(execution.revisions, default=execution.revision)
    shown = _run_context(visit, execution) | _requests(visit, name)
    try:
        if execution.has_changes or (execution.is_continuous and not execution.is_final):
            shown["only_held"] = only_held = bool(visit.text("held"))
            path = shown_path(visit)
            comparison = changes.compare(actor, workspace, name, path, only_held=only_held)
            shown["diff"] = diff_page(visit, comparison)
        if last:
            shown["info"] = history.read_revision(actor, workspace, last)
    except DeskhandError as error:
        if error.code not in ("EEXPIRED", "ECONFLICT"):  # Its revisions may not be adjacent.
            raise
        shown["no_diff"] = error.message
    shown["is_kept"] = shown["run"]["committed"] or execution.is_continuous
    # An undo of its last revision is no undo of all of them.
    shown["is_undone"] = "info" in shown and shown["info"].undone_by and not execution.is_continuous
    return visit.render("execution.html", **shown)


@page(WORKSPACE + "/executions/<name:name>/live", executions.OUTPUT)
def follow(visit: Visit, name: str) -> HttpResponseBase:
    """Streams the output from its start, since a line's colours depend on earlier lines."""
    execution = executions.open_output(visit.actor, visit.workspace, name)
    reader, terminal = OutputReader(execution.output_path), Terminal()
    last_line, status = "", ""
    follows_jobs = execution.is_final  # Otherwise the page is loaded again when the command ends.

    def poll() -> tuple[bytes, bool]:
        nonlocal last_line, status
        current = lifecycle.refresh(execution)  # Read first: a final status means whole output.
        is_over = not output.may_grow(current) if follows_jobs else current.is_final
        step = terminal.step(reader.records(), is_last=is_over)
        batch = b""
        if current.status == Status.RUNNING != status:
            batch += following.event(reader.count, "started", {})
        if step.settled or step.open != last_line:
            batch += following.event(reader.count, "output", step._asdict())
        if is_over:
            batch += following.event(reader.count, "exit", {})
        last_line, status = step.open, current.status
        return batch, is_over

    return following.event_stream(following.follow(execution, poll))


@page(WORKSPACE + "/executions/<name:name>/<stream:stream>", executions.OUTPUT)
def download(visit: Visit, name: str, stream: str) -> HttpResponseBase:
    return download_output(executions.open_output(visit.actor, visit.workspace, name), stream)


@page(WORKSPACE + "/executions/<name:name>/results/<number:index>", executions.OUTPUT)
def image(visit: Visit, name: str, index: int) -> HttpResponse:
    execution = executions.open_output(visit.actor, visit.workspace, name)
    for result in output.results(execution)[index : index + 1]:
        for kind, data in output.images(result):
            policy = {"Content-Security-Policy": "sandbox; default-src 'none'"}
            return HttpResponse(data, content_type=kind, headers=policy)
    raise DeskhandError("ENOENT", "That result is no image.")


@page(WORKSPACE + "/executions/<name:name>/stop", executions.KILL, "POST")
def stop(visit: Visit, name: str) -> HttpResponse:
    executions.kill(visit.actor, visit.workspace, name, signal.SIGTERM)
    return see_other(f"{visit.url}/executions/{name}")
