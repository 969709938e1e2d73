"""An execution's page."""

import json
import signal
from functools import partial
from typing import Any
from urllib.parse import quote

from django.db.models import Q
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.utils.safestring import SafeString

from egress.gateway.records import ACTION as REQUEST
from execution import lifecycle, output
from execution.api import following
from execution.api.executions import download_output
from execution.api.replies import render_listed, render_summary
from execution.models import Execution, Status
from execution.services import backends, changes, executions, fates
from primitives.errors import DeskhandError
from primitives.output import OutputReader
from webui.gate import WORKSPACE, Visit, page, see_other
from webui.render import renderer, results
from webui.render.plain import visible, visible_lines
from webui.render.terminal import Terminal
from webui.review import proposals
from webui.review.search import by_index
from webui.views.history import diff_page, offer, offer_to_undo, shown_path
from workspaces.services import events, timeline

_REQUESTS = 200
_VALUE_CHARACTERS = 100_000


def summary(execution: Execution) -> dict[str, Any]:
    own = {name: getattr(execution, name) for name in ("created_at", "is_final", "source")}
    # The count can be missing, as for a Code Mode execution that an earlier release ran.
    has_changes = execution.has_changes or bool(execution.revisions)
    return render_listed(execution) | own | {"has_changes": has_changes}


def summaries(visit: Visit, listed: list[Execution]) -> list[dict[str, Any]]:
    found = fates.of(visit.actor, visit.workspace, listed)
    return [summary(one) | {"fate": found[one.name]} for one in listed]


def run_context(visit: Visit, execution: Execution) -> dict[str, Any]:
    may_grow, records = output.may_grow(execution), OutputReader(execution.output_path).records()
    is_javascript = backends.kind_of(execution.backend) == "javascript"
    lines = [visible(line) for line in execution.source.removesuffix("\n").split("\n")]
    language = execution.kernel or ("js" if is_javascript else "bash")
    source = renderer.highlighted(lines, language=language)
    value = render_summary(execution)["value"]
    return {
        "run": summaries(visit, [execution])[0],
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


def _changes(visit: Visit, execution: Execution, fate: fates.Fate) -> dict[str, Any]:
    actor, workspace, name = visit.actor, visit.workspace, execution.name
    is_kept = bool(execution.revision or execution.revisions or execution.is_continuous)
    only_held, url = bool(visit.text("held")), visit.request.path
    comparison = changes.compare(actor, workspace, name, shown_path(visit), only_held=only_held)
    diff = diff_page(visit, comparison)
    shown: dict[str, Any] = {"diff": diff, "only_held": only_held}
    if is_kept and not only_held:
        own = partial(changes.revisions_of, execution)
        undone = timeline.how_undone(actor, workspace, own, diff.differences)
        return shown | offer_to_undo(visit, diff, undone, f"{url}/undo")
    if fate.held_until and backends.takes_changes(execution.backend):
        shown["offer"] = offer(visit, diff, "Apply", f"{url}/apply")
    return shown


@page(WORKSPACE + "/executions/<name:name>", executions.READ, name="execution")
def show(visit: Visit, name: str) -> HttpResponse:
    execution = executions.read(visit.actor, visit.workspace, name)
    shown = run_context(visit, execution) | _requests(visit, name)
    if shown["run"]["has_changes"] or (execution.is_continuous and not execution.is_final):
        try:
            shown |= _changes(visit, execution, shown["run"]["fate"])
        except DeskhandError as error:
            if error.code != "EEXPIRED":
                raise
            shown["no_diff"] = error.message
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
