"""The route /backends."""

from typing import Any

from rest_framework import serializers

from execution.backends.base import Backend
from execution.models import Access, Kind
from execution.services import backends
from workspaces.api.endpoint import Call, Endpoint, Json, route
from workspaces.api.parsing import Fields


class BackendReply(Fields):
    id = serializers.CharField()
    name = serializers.CharField()
    kind = serializers.ChoiceField(Kind.values)
    access = serializers.ChoiceField(Access.values)
    max_timeout_ms = serializers.IntegerField()
    modules = serializers.ListField(child=serializers.CharField(), help_text="For bare imports.")
    available = serializers.BooleanField()
    reason = serializers.CharField(allow_null=True)


def _render(backend: Backend) -> dict[str, Any]:
    config, reason = backend.config, backend.why_unavailable()
    return {
        "id": config.id,
        "name": config.id,
        "kind": config.kind,
        "access": config.access,
        "max_timeout_ms": backend.longest_timeout_ms,
        "modules": sorted(config.module_sources()),
        "available": reason is None,
        "reason": reason,
    }


class Backends(Endpoint, path="backends"):
    @route(backends.LIST, "List backends", lists=BackendReply)
    def get(self, call: Call) -> Json:
        return call.page_of_list(backends.list_backends(call.actor), _render)
