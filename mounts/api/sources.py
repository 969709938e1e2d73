"""The routes for a team's mount sources."""

from functools import partial
from typing import Any

from rest_framework import serializers

from deskhand import records
from mounts.models import Kind, Source
from mounts.services import sources
from workspaces.access import Actor
from workspaces.api.endpoint import Call, Endpoint, Json, route
from workspaces.api.parsing import StrictFields, Text, one_of
from workspaces.api.replies import render
from workspaces.models import Scope, validate_name


class MountSourceFields(StrictFields):
    name = Text(validators=[validate_name])
    kind = one_of(*Kind.values)
    location = Text(max_length=1024, help_text="A prefix, a folder's absolute path, or a URL.")
    ref = Text(
        max_length=255, required=False, allow_blank=True, help_text="For git. Default: HEAD."
    )
    writable = serializers.BooleanField(
        required=False, help_text="For storage: it may be mounted read-write."
    )


def _render(actor: Actor, source: Source) -> dict[str, Any]:
    hidden = {} if actor.has(Scope.OPERATOR) else {"location": None}
    return render(records.MountSource, vars(source) | hidden)


class Sources(Endpoint, path="mount-sources"):
    @route(sources.LIST, "List mount sources", lists=records.MountSource)
    def get(self, call: Call) -> Json:
        rows = sources.list_sources(call.actor)
        return call.page_of_rows(rows, "name", partial(_render, call.actor))

    @route(
        sources.CREATE,
        "Define a mount source",
        body=MountSourceFields,
        replies={201: records.MountSource},
    )
    def post(self, call: Call) -> Json:
        source = sources.create(call.actor, **call.body)
        return _render(call.actor, source)


class OneSource(Endpoint, path="mount-sources/(?P<source>[^/]+)"):
    @route(sources.READ, "Show a mount source", replies={200: records.MountSource})
    def get(self, call: Call, source: str) -> Json:
        return _render(call.actor, sources.read(call.actor, source))

    @route(sources.DELETE, "Delete a mount source")
    def delete(self, call: Call, source: str) -> None:
        """It is refused while a workspace has the source mounted. No file is touched."""
        sources.delete(call.actor, source)
