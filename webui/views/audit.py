"""Reviewing the audit log."""

import codecs
import json
import re
from datetime import timedelta
from itertools import chain
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.utils import timezone

from audit import checkpoints, export
from audit.filters import Filter
from audit.models import Event, Outcome, Verdict
from egress.services import policies
from execution.services import executions
from primitives.errors import DeskhandError
from webui import links
from webui.forms import VERBATIM, show_errors_in, with_line_feeds
from webui.gate import TEAM, Visit, page
from webui.render.plain import visible_lines
from webui.review import proposals, search
from workspaces.api import streams
from workspaces.services import events

_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_RANGES = {"1h": "Hour", "24h": "Day", "7d": "Week", "30d": "Month"}


class TimeField(forms.DateTimeField):
    """Takes a time in UTC, or an age such as 24h."""

    default_error_messages = {"invalid": "Give a time such as 2026-03-01 14:30, or 90m, 24h or 7d."}

    def __init__(self, label: str, placeholder: str) -> None:
        widget = forms.TextInput(VERBATIM | {"placeholder": placeholder})
        super().__init__(label=label, required=False, widget=widget)

    def to_python(self, value: Any) -> Any:
        if found := re.fullmatch(r"([0-9]{1,4}) ?([mhd])", (value or "").strip().lower()):
            return timezone.now() - timedelta(**{_UNITS[found[2]]: int(found[1])})
        moment = super().to_python(value)
        if moment and not 1970 <= moment.year < 9000:
            raise forms.ValidationError(self.error_messages["invalid"])
        return moment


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
    until = TimeField("To (UTC)", "2026-03-01")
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
    """Reports the last full check and makes no new one, since that would read every event."""
    team_id = visit.team.id
    checks = search.by_index(
        Event.objects.filter(team_id=team_id), Q(action=events.VERIFY.name), Q(outcome="allowed")
    )
    return {
        "check": checks.order_by("-seq").first(),
        "checkpoint": checkpoints.read_trusted(team_id),
    }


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
    found = search.search(visit.actor, chosen, visit.number("before"))
    _add_sources(visit, found.events)
    return visit.render(
        "audit.html",
        form=form,
        ranges=_RANGES,
        chosen=chosen,
        found=found,
        is_unfinished=found.before is not None and len(found.events) < search.PAGE,
        chain=_chain_status(visit),
        filters=links.query(**{name: visit.text(name) for name in form.fields})[1:],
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
    return visit.render("verified.html", report=events.verify(visit.actor))


@page(TEAM + "/audit/<number:seq>", events.LIST, name="event")
def show(visit: Visit, seq: int, form: ReviewForm | None = None) -> HttpResponse:
    event = events.find(events.list_events(visit.actor), seq)
    workspace = proposals.workspace_of(visit.actor, event)
    detail = event.details
    _add_sources(visit, [event])
    has_file = event.target.startswith("/workspace/") and event.action.startswith("file.")
    return visit.render(
        "event.html",
        form=form or ReviewForm(),
        event=event,
        detail=[
            (name, _readable(one)) for name, one in detail.items() if one not in (None, "", [])
        ],
        reviewed=detail.get("event") if event.action == events.REVIEW.name else None,
        reviews=event.reviews.order_by("id"),
        workspace_url=workspace and links.of_workspace(visit.team.name, workspace.name),
        execution=(name := event.execution or detail.get("of_execution")),
        has_recording=workspace and workspace.executions.filter(name=name, tty=True).exists(),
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
    return show(visit, seq, form)


@page(TEAM + "/audit/<number:seq>/allow", policies.UPDATE, "GET", "POST")
def allow(visit: Visit, seq: int) -> HttpResponse:
    denial = events.find(events.list_events(visit.actor), seq)
    proposal = proposals.propose(visit.actor, denial)
    if visit.posted is None:
        return visit.render("allow.html", event=denial, proposal=proposal)
    if visit.posted.get("policy") != proposal.policy:
        raise DeskhandError("ECONFLICT", "The workspace has another policy by now. Look again.")
    back = f"{visit.team_url}/audit/{seq}"
    if proposal.is_allowed:
        return visit.done(f"The policy {proposal.policy} has that already.", back, messages.INFO)
    policy = proposals.accept(visit.actor, proposal)
    return visit.done(f"Added to the policy {policy}: {proposal.rule}.", back)
