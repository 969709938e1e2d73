"""The route /backends."""

from typing import Any

from deskhand import records
from execution.backends.base import Backend
from execution.services import backends
from workspaces.api.endpoint import Call, Endpoint, Json, route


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
    @route(backends.LIST, "List backends", lists=records.Backend)
    def get(self, call: Call) -> Json:
        return call.page_of_list(backends.list_backends(call.actor), _render)
