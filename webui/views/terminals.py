"""Terminals in the browser, and replays of recorded ones."""

from typing import Any

from django.http import HttpResponse
from django.http.response import HttpResponseBase

from execution.api import live as routes
from execution.models import Execution
from execution.requests import Request
from execution.services import containers, executions, live
from webui import headers
from webui.gate import WORKSPACE, Visit, page, see_other
from webui.views.executions import summary
from workspaces.access import Action
from workspaces.api.websocket import takes_websocket
from workspaces.models import Scope

_OPEN = Action(executions.START.name, (Scope.EXEC, Scope.WRITE))


def _render(visit: Visit, template: str, **context: Any) -> HttpResponse:
    nonce = headers.new_nonce()
    return headers.allow_styles(visit.render(template, nonce=nonce, **context), nonce)


def _terminal_page(visit: Visit, chosen: Execution | None) -> HttpResponse:
    rows = executions.list_executions(visit.actor, visit.workspace)
    active = list(rows.filter(active_in=visit.workspace.id, tty=True).order_by("id"))
    own = (one for one in reversed(active) if one.actor == visit.actor.name)
    chosen = chosen or next(own, None)
    return _render(
        visit,
        "terminal.html",
        run=chosen and summary(chosen),
        terminals=[summary(one) for one in active],
        has_container=bool(containers.usual_backend(visit.workspace)),
    )


@page(WORKSPACE + "/terminal", executions.LIST)
def latest(visit: Visit) -> HttpResponse:
    return _terminal_page(visit, None)


@page(WORKSPACE + "/terminal/<name:name>", executions.READ)
def show(visit: Visit, name: str) -> HttpResponse:
    execution = executions.read(visit.actor, visit.workspace, name)
    return _terminal_page(visit, live.require_terminal(execution))


@page(WORKSPACE + "/terminals", _OPEN, "POST")
def create(visit: Visit) -> HttpResponse:
    size = {"cols": 100, "rows": 30}  # The page sends the real size when it attaches.
    request = Request("exec bash", encoding="base64", background=True, tty=size)
    started = executions.start(visit.actor, visit.workspace, request)
    return see_other(f"{visit.url}/terminal/{started.name}")


@page(WORKSPACE + "/executions/<name:name>/attach", live.WATCH)
@takes_websocket
def attach(visit: Visit, name: str) -> HttpResponse:
    after = visit.number("after")
    return routes.attach(
        visit.request, visit.actor, visit.workspace, name, after, routes.SCROLLBACK_BYTES
    )


@page(WORKSPACE + "/executions/<name:name>/replay", executions.READ)
def replay(visit: Visit, name: str) -> HttpResponse:
    execution = live.require_terminal(executions.read(visit.actor, visit.workspace, name))
    return _render(visit, "replay.html", run=summary(executions.require_output(execution)))


@page(WORKSPACE + "/executions/<name:name>/recording", executions.OUTPUT)
def recording(visit: Visit, name: str) -> HttpResponseBase:
    return routes.download_recording(executions.open_output(visit.actor, visit.workspace, name))
