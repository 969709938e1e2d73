"""Reviewing the audit log."""

import codecs
import json
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.utils import timezone

from audit import checkpoints, export, signing
from audit.chain import storable
from audit.filters import Filter
from audit.models import Event, Outcome, Verdict
from deskhand import times
from egress.services import policies
from execution.services import executions
from primitives.errors import DeskhandError
from webui import links
from webui.forms import VERBATIM, show_errors_in, with_line_feeds
from webui.gate import TEAM, Visit, page, see_other
from webui.render.plain import visible_lines
from webui.review import checks, proposals, search
from webui.review.chart import as_typed
from workspaces.api import streams
from workspaces.services import events

_RANGES = {"1h": "Hour", "24h": "Day", "7d": "Week", "30d": "Month"}


class TimeField(forms.CharField):
    def __init__(self, label: str, placeholder: str, is_end: bool = False) -> None:
        widget = forms.TextInput(VERBATIM | {"placeholder": placeholder})
        super().__init__(label=label, required=False, widget=widget)
        self._is_end = is_end

    def clean(self, value: Any) -> datetime | None:
        typed = super().clean(value)
        try:
            return times.read(typed, UTC, is_end=self._is_end) if typed else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


def _field_with_suggestions(name: str) -> forms.CharField:
    widget = forms.TextInput(VERBATIM | {"list": f"{name}-values", "placeholder": "Any"})
    return forms.CharField(required=False, max_length=200, widget=widget)


class FilterForm(forms.Form):
    text = forms.CharField(
        required=False,
        max_length=200,
        widget=forms.SearchInput(VERBATIM | {"placeholder": "A path, a host, a rule"}),
    )
    workspace = _field_with_suggestions("workspace")
    actor = _field_with_suggestions("actor")
    action = _field_with_suggestions("action")
    outcome = forms.ChoiceField(choices=[("", "Any"), *Outcome.choices], required=False)
    since = TimeField("From (UTC)", "24h")
    until = TimeField("To (UTC)", "2026-03-01", is_end=True)
    review = forms.ChoiceField(choices=[("", "Any"), *Verdict.choices], required=False)
    hide_reads = forms.BooleanField(required=False)
    execution = forms.CharField(required=False, max_length=200, widget=forms.HiddenInput)

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and since > until:
            self.add_error("until", "It lies before From.")


class ReviewForm(forms.Form):
    verdict = forms.ChoiceField(choices=Verdict.choices)
    note = forms.CharField(required=False, max_length=2000, widget=forms.Textarea({"rows": 2}))


def _chain_status(visit: Visit) -> dict[str, Any]:
    team_id = visit.team.id
    return {"check": checks.latest(team_id), "checkpoint": checkpoints.read_trusted(team_id)}


def _export_query(visit: Visit, form: FilterForm, chosen: Filter) -> str:
    """An age becomes the time that it meant here, so that a later export misses no listed event."""
    typed = {name: visit.text(name) for name in form.fields}
    since = chosen.since and as_typed(chosen.since)
    until = chosen.until and as_typed(chosen.until, is_end=True)
    return links.query(**typed | {"since": since, "until": until})


def _add_sources(visit: Visit, shown: list[Event]) -> None:
    """Adds each execution's command, of which an event holds only a hash."""
    keys = [(event.workspace_id, event.execution) for event in shown]
    sources = executions.source_previews(visit.actor, keys)
    for event, key in zip(shown, keys, strict=True):
        vars(event)["source"] = sources.get(key)


@page(TEAM + "/audit", events.LIST)
def listing(visit: Visit) -> HttpResponse:
    form = FilterForm(visit.request.GET)
    if not form.is_valid():
        return visit.render("audit.html", form=form, ranges=_RANGES)
    chosen = Filter(**form.cleaned_data)
    found = search.search(visit.actor, chosen, visit.number("before"), visit.text("chart") == "all")
    _add_sources(visit, found.events)
    for event in found.events:
        vars(event)["flaw"] = signing.flaw(event)
    return visit.render(
        "audit.html",
        form=form,
        ranges=_RANGES,
        altered=next((event for event in found.events if vars(event)["flaw"]), None),
        allowable=proposals.open_to_proposals(visit.team.id, [one.seq for one in found.hosts]),
        found=found,
        is_unfinished=found.before is not None and len(found.events) < search.PAGE,
        chain=_chain_status(visit),
        filters=_export_query(visit, form, chosen),
    )


@page(TEAM + "/audit/export.<format:kind>", events.EXPORT)
def download(visit: Visit, kind: str) -> HttpResponseBase:
    form = FilterForm(visit.request.GET)
    if not form.is_valid():
        return visit.render("audit.html", form=form, ranges=_RANGES)
    pieces = events.export_events(visit.actor, Filter(**form.cleaned_data), kind)
    mark = [codecs.BOM_UTF8] * (kind == "csv")  # Without it, Excel assumes Windows-1252.
    name = f"audit-{visit.team}-{timezone.now():%Y%m%d-%H%M}.{kind}"
    return streams.download(chain(mark, pieces), name.encode(), export.CONTENT_TYPES[kind])


@page(TEAM + "/audit/verify", events.VERIFY, "POST")
def verify(visit: Visit) -> HttpResponse:
    events.verify(visit.actor)
    return see_other(f"{visit.team_url}/audit/chain")


@page(TEAM + "/audit/chain", events.LIST)
def last_check(visit: Visit) -> HttpResponse:
    log, status = events.list_events(visit.actor), _chain_status(visit)
    faults = status["check"].faults if status["check"] else []
    rows = {one.seq: one for one in log.filter(seq__in={fault.seq for fault in faults} - {None})}
    shown = [(fault.message, rows.get(fault.seq)) for fault in faults]
    return visit.render("verified.html", faults=shown, **status)


@page(TEAM + "/audit/<number:seq>", events.LIST, name="event")
def show(visit: Visit, seq: int, form: ReviewForm | None = None) -> HttpResponse:
    event = events.find(events.list_events(visit.actor), seq)
    workspace = proposals.workspace_of(visit.actor, event)
    detail, check = event.details, checks.latest(visit.team.id)
    _add_sources(visit, [event])
    has_file = event.target.startswith("/workspace/") and event.action.startswith("file.")
    name = storable(event.execution or str(detail.get("of_execution", "")))
    faults = [fault.message for fault in check.faults if fault.seq == seq] if check else []
    if flaw := signing.flaw(event):
        faults.insert(0, f"Event {seq} was {flaw}.")
    return visit.render(
        "event.html",
        form=form or ReviewForm(),
        event=event,
        faults=list(dict.fromkeys(faults)),
        is_altered=bool(flaw),
        detail=[
            (name, _readable(one)) for name, one in detail.items() if one not in (None, "", [])
        ],
        reviewed=detail.get("event") if event.action == events.REVIEW.name and not flaw else None,
        reviews=event.reviews.order_by("id"),
        workspace_url=workspace and links.of_workspace(visit.team.name, workspace.name),
        execution=workspace and workspace.executions.filter(name=name).only("name", "tty").first(),
        file=has_file and links.tail(event.target.removeprefix("/workspace/").encode()),
        can_propose=proposals.can_propose(event),
    )


def _readable(value: Any) -> str:
    is_long = isinstance(value, dict | list) and len(str(value)) > 80
    text = json.dumps(value, indent=2 if is_long else None, ensure_ascii=False)
    return visible_lines(value if isinstance(value, str) else text)


@page(TEAM + "/audit/<number:seq>/review", events.REVIEW, "POST")
def review(visit: Visit, seq: int) -> HttpResponse:
    form = ReviewForm(visit.posted)
    if form.is_valid():
        with show_errors_in(form):
            verdict, note = form.cleaned_data["verdict"], with_line_feeds(form.cleaned_data["note"])
            events.review(visit.actor, seq, verdict, note)
            return visit.done(f"Marked as {verdict}.", f"{visit.team_url}/audit/{seq}")
    return show(visit.at(f"{visit.team_url}/audit/{seq}"), seq, form)


@page(TEAM + "/audit/<number:seq>/allow", policies.UPDATE, "GET", "POST")
def allow(visit: Visit, seq: int) -> HttpResponse:
    denial = events.find(events.list_events(visit.actor), seq)
    proposal = proposals.propose(visit.actor, denial)
    if visit.posted is None:
        return visit.render("allow.html", event=denial, proposal=proposal)
    if visit.posted.get("policy") != proposal.policy:
        raise DeskhandError("ECONFLICT", "The workspace has another policy by now. Look again.")
    back = f"{visit.team_url}/audit/{seq}"
    if proposal.denying:
        raise DeskhandError("ECONFLICT", f"The rule {proposal.denying[0]} would still stop it.")
    if proposal.is_covered:
        return visit.done(f"The policy {proposal.policy} has that already.", back, messages.INFO)
    policy = proposals.accept(visit.actor, proposal)
    return visit.done(f"Added to the policy {policy}: {proposal.rule}.", back)
