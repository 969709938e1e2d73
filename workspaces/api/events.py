"""/audit"""

import json
from dataclasses import asdict
from typing import Any

import django_filters
from django.db.models import Q, QuerySet
from django.http import HttpResponse, JsonResponse
from rest_framework import serializers

from audit.models import Event, Outcome
from workspaces.api.endpoint import Call, Endpoint, route
from workspaces.api.paging import PageQuery, page_of, page_of_rows
from workspaces.api.parsing import Fields, Text
from workspaces.services import events


class EventQuery(PageQuery):
    workspace = Text(required=False)
    action = Text(required=False, help_text="`file.write`, or `file` for the whole family.")
    actor = Text(required=False, help_text="As events show it, or a token's name.")
    outcome = serializers.ChoiceField(Outcome.values, required=False)
    execution = Text(required=False)
    since = serializers.DateTimeField(required=False)
    until = serializers.DateTimeField(required=False)


class EventFilter(django_filters.FilterSet):  # type: ignore[misc]
    action = django_filters.CharFilter(method="by_action")
    actor = django_filters.CharFilter(method="by_actor")
    since = django_filters.DateTimeFilter("time", "gte")
    until = django_filters.DateTimeFilter("time", "lte")

    class Meta:
        model = Event
        fields = ("workspace", "outcome", "execution")

    def by_action(self, rows: QuerySet[Event], _: str, name: str) -> QuerySet[Event]:
        return rows.filter(Q(action=name) | Q(action__startswith=name.rstrip(".") + "."))

    def by_actor(self, rows: QuerySet[Event], _: str, name: str) -> QuerySet[Event]:
        token = f"token:{name.removeprefix('token:')}#"
        return rows.filter(Q(actor=name) | Q(actor__startswith=token))


class EventReply(Fields):
    id = serializers.IntegerField()
    time = serializers.DateTimeField()
    actor = serializers.CharField()
    action = serializers.CharField()
    workspace = serializers.CharField(allow_null=True)
    workspace_id = serializers.UUIDField(allow_null=True)
    target = serializers.CharField(allow_null=True)
    outcome = serializers.ChoiceField(Outcome.values)
    execution = serializers.CharField(allow_null=True)
    revision = serializers.IntegerField(allow_null=True)
    detail = serializers.DictField()
    seq = serializers.IntegerField()
    prev_hash = serializers.CharField()
    key_id = serializers.CharField()
    hash = serializers.CharField()


class Verification(Fields):
    ok = serializers.BooleanField()
    events = serializers.IntegerField()
    checkpoint = serializers.IntegerField(allow_null=True, help_text="The last `seq` signed.")
    faults = serializers.ListField(child=serializers.CharField())


class Events(Endpoint):
    @route(events.LIST, "List events", query=EventQuery, replies={200: page_of(EventReply)})
    def get(self, call: Call) -> HttpResponse:
        """Newest first."""
        rows = EventFilter(call.query, events.list_events(call.actor)).qs
        shape = EventReply()

        def render(event: Event) -> Any:
            fields = {name: None if value == "" else value for name, value in vars(event).items()}
            return shape.to_representation(fields | {"detail": json.loads(event.detail)})

        return page_of_rows(call.request, call.query, rows, "-seq", render)


class Verify(Endpoint):
    @route(events.VERIFY, "Verify the team's chain", replies={200: Verification})
    def get(self, call: Call) -> HttpResponse:
        report = events.verify(call.actor)
        return JsonResponse({"ok": report.ok, **asdict(report)})
