"""Adjusts the OpenAPI schema, so that a client generated from it has the right types."""

import json
from typing import Any

from drf_spectacular.plumbing import get_lib_doc_excludes

from workspaces.api.parsing import StrictFields

Json = dict[str, Any]


def undescribed_bases() -> list[type]:
    """The docstrings of these classes say nothing about a request that inherits from them."""
    return [*get_lib_doc_excludes(), StrictFields]  # type: ignore[no-untyped-call]


def for_generators(result: Json, **_: Any) -> Json:
    """It is one of drf-spectacular's postprocessing hooks."""
    for component in result["components"]["schemas"].values():
        for field in component.get("properties", {}).values():
            _describe_default(field)
    for operations in result["paths"].values():
        for operation in operations.values():
            _adjust(operation)
    return result


def _describe_default(field: Json) -> None:
    """Generators take a field with a `default` for one that is always there, and so demand it."""
    if "default" not in field:
        return
    default, text = field.pop("default"), field.get("description", "")
    if "Default:" not in text:
        shown = json.dumps(default, default=bytes.decode)
        field["description"] = f"{text} Default: `{shown}`.".lstrip()


def _adjust(operation: Json) -> None:
    for parameter in operation.get("parameters", ()):
        parameter["schema"].pop("nullable", None)  # A URL has no way to say null.
    if "application/octet-stream" in operation.get("requestBody", {}).get("content", ()):
        operation["requestBody"]["required"] = True
    for reply in operation["responses"].values():
        if events := reply.get("content", {}).get("text/event-stream"):
            events["schema"] = {"type": "string"}  # A client must not parse the stream as JSON.
