"""Calling a service on another node, for work that is not one forwarded request: the admin's
actions on many rows, the command line, and periodic tasks."""

import hashlib
import json
import logging
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.apps import apps
from django.conf import settings
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from cluster import folders, node_auth, node_tls
from cluster.models import Node
from primitives.errors import DeskhandError
from workspaces.access import Actor
from workspaces.api.errors import error_response
from workspaces.models import Workspace
from workspaces.placement import remote_functions

log = logging.getLogger(__name__)

PATH = "/cluster/call"
_SECONDS = 600


def _name(function: Callable[..., Any]) -> str:
    return next(name for name, known in remote_functions.items() if known is function)


def notify(node: Node, function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    """Calls a function that needs no files, and only logs a failure."""
    try:
        call(node, function, arguments, needs_files=False)
    except DeskhandError as error:
        log.error("%s failed on the node %s: %s", _name(function), node, error)


def _encoded(value: Any) -> dict[str, Any]:
    if isinstance(value, Actor):
        return {"actor": value.as_json()}
    if isinstance(value, Model):
        return {"row": [value._meta.label, str(value.pk)]}
    return {"plain": value}


def _decoded(value: dict[str, Any]) -> Any:
    if fields := value.get("actor"):
        return Actor.of_json(fields)
    if "row" not in value:
        return value["plain"]
    return apps.get_model(value["row"][0])._default_manager.get(pk=value["row"][1])


def _subject(node_id: UUID, body: bytes) -> list[Any]:
    return [node_id.hex, PATH, hashlib.sha256(body).hexdigest()]


def call(
    node: Node, function: Callable[..., Any], arguments: tuple[Any, ...], needs_files: bool = True
) -> Any:
    import httpx

    body = json.dumps(
        [_name(function), [*map(_encoded, arguments)], needs_files], default=str
    ).encode()
    headers = {node_auth.HEADER: node_auth.sign(_subject(node.id, body), {})}
    try:
        timeout = httpx.Timeout(_SECONDS if needs_files else 60, connect=3)
        reply = httpx.post(
            node.url + PATH,
            content=body,
            headers=headers,
            timeout=timeout,
            trust_env=False,
            verify=node_tls.verifying(),
        ).json()
    except (httpx.HTTPError, ValueError) as error:
        raise DeskhandError("EUNAVAILABLE", f"The node {node} does not answer.") from error
    if "error" in reply:
        raise DeskhandError(reply["error"]["code"], reply["error"]["message"])
    return reply["result"]


@csrf_exempt
def endpoint(request: HttpRequest) -> HttpResponse:
    try:
        if not settings.CLUSTER or request.method != "POST":
            raise DeskhandError("ENOENT", "There is no such route.")
        return JsonResponse(_answer(request.headers.get(node_auth.HEADER, ""), request.body))
    except Exception as error:
        return error_response(error)


def _answer(header: str, body: bytes) -> dict[str, Any]:
    node_auth.verify(_subject(settings.NODE_ID, body), header)
    name, arguments, needs_files = json.loads(body)
    if name not in remote_functions:
        raise DeskhandError("EUNAVAILABLE", "That node runs another release of Deskhand.")
    decoded = [*map(_decoded, arguments)]
    for workspace in (value for value in decoded if isinstance(value, Workspace) and needs_files):
        folders.fetch(workspace)
    result = remote_functions[name](*decoded)
    return {"result": result if isinstance(result, tuple) else None}
