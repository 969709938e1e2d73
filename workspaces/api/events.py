"""The routes under /audit."""

from datetime import UTC, datetime
from typing import Any

from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from audit import export
from audit.filters import Filter
from audit.models import Outcome, Verdict
from deskhand import records, times
from workspaces.api import streams
from workspaces.api.endpoint import Call, Endpoint, Json, route
from workspaces.api.paging import PageQuery
from workspaces.api.parsing import Query, Text
from workspaces.api.replies import render
from workspaces.services import events


@extend_schema_field(str)
class Moment(serializers.Field[datetime, str, str, Any]):
    """Takes one end of a period, which is the last for a field named `until`."""

    def to_internal_value(self, data: Any) -> datetime:
        try:
            return times.read(str(data), UTC, is_end=self.field_name == "until")
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class FilterQuery(Query):
    workspace = Text(required=False)
    action = Text(required=False, help_text="`file.write`, or `file` for the whole family.")
    actor = Text(required=False, help_text="As events show it, or a token's name.")
    outcome = serializers.ChoiceField(Outcome.values, required=False)
    execution = Text(required=False)
    seq = serializers.IntegerField(required=False, min_value=0, max_value=2**63 - 1)
    since = Moment(required=False, help_text="A timestamp, a date in UTC, or an age such as `2h`.")
    until = Moment(required=False, help_text="Likewise. All of a date's day is included.")
    text = Text(required=False, max_length=200, help_text="Anywhere in the event.")
    review = serializers.ChoiceField(Verdict.values, required=False)
    hide_reads = serializers.BooleanField(required=False, help_text="Those that were allowed.")

    def validate(self, asked: dict[str, Any]) -> dict[str, Any]:
        if {"since", "until"} <= asked.keys() and asked["since"] > asked["until"]:
            raise serializers.ValidationError({"until": "It lies before `since`."})
        return asked


class EventQuery(FilterQuery, PageQuery):
    pass


class ExportQuery(FilterQuery):
    format = serializers.ChoiceField(list(export.CONTENT_TYPES), default="jsonl")


class Events(Endpoint, path="audit"):
    @route(events.LIST, "List events", query=EventQuery, lists=records.Event)
    def get(self, call: Call) -> Json:
        """The newest event comes first."""
        asked = {name: one for name, one in call.query.items() if name not in ("limit", "cursor")}
        rows = events.list_events(call.actor).filter(Filter(**asked).condition())
        return call.page_of_rows(export.with_reviews(rows), "-seq", export.described)


class Export(Endpoint, path="audit/export"):
    @route(
        events.EXPORT,
        "Download events",
        query=ExportQuery,
        replies={(200, kind): OpenApiTypes.BINARY for kind in export.CONTENT_TYPES.values()},
    )
    def get(self, call: Call) -> HttpResponseBase:
        """It has every match, oldest first. CSV cells that a spreadsheet would run start with '."""
        kind = call.query.pop("format")
        pieces = events.export_events(call.actor, Filter(**call.query), kind)
        return streams.download(pieces, f"audit.{kind}".encode(), export.CONTENT_TYPES[kind])


class Verify(Endpoint, path="audit/verify"):
    @route(events.VERIFY, "Verify the team's chain", replies={200: records.Verification})
    def get(self, call: Call) -> Json:
        return render(records.Verification, events.verify(call.actor))
