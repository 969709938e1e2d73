"""The base of E2B's routes. As in the REST API: authenticate, find, check the scope, then parse."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, cast

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.urls import URLPattern, re_path
from django.views.decorators.csrf import csrf_exempt

from primitives.errors import DeskhandError
from toolkit.e2b.addresses import Address
from toolkit.e2b.models import Sandbox
from toolkit.e2b.services import credentials, sandboxes
from workspaces.access import Action, Actor, find_workspace, gate
from workspaces.api.asgi import Body, Deferred, streams_body
from workspaces.api.errors import error_response
from workspaces.api.parsing import Query, StrictFields, parse_json
from workspaces.errors import as_deskhand_error
from workspaces.models import Workspace
from workspaces.quotas import rate
from workspaces.services import tokens

Json = dict[str, Any]
Credential = Literal["key", "access", "traffic"]
Handler = Callable[..., Any]
Failure = Callable[[Exception], HttpResponse]

_USERS = ("", "user", "root")
_WRONG_KIND_OF_FILE = ("EISDIR", "ENOTDIR")


@dataclass(frozen=True)
class Call:
    request: HttpRequest
    address: Address
    actor: Actor
    sandbox: Sandbox  # This is None unless the request names one.
    query: Json
    body: Json

    @property
    def workspace(self) -> Workspace:
        return self.sandbox.workspace


@dataclass(frozen=True)
class Route:
    handler: Handler
    action: Action
    credential: Credential
    query: type[Query]
    body: type[StrictFields] | None
    parse: Callable[[HttpRequest], Any]
    failure: Failure


served: dict[str, dict[str, Route]] = {}  # Each pattern has a route for each of its methods.


def plain_failure(failure: Exception) -> HttpResponse:
    error = as_deskhand_error(failure)
    response = error_response(error)
    response.status_code = 400 if error.code in _WRONG_KIND_OF_FILE else response.status_code
    response.content = json.dumps({"code": response.status_code, "message": error.message})
    return response


def unsupported(message: str) -> DeskhandError:
    return DeskhandError("ENOTSUP", message)


def route(
    method: str,
    pattern: str,
    action: Action,
    credential: Credential = "key",
    *,
    query: type[Query] = Query,
    body: type[StrictFields] | None = None,
    parse: Callable[[HttpRequest], Any] = lambda request: parse_json(request.body),
    failure: Failure = plain_failure,
) -> Callable[[Handler], Handler]:
    """The handler returns a response, data for a 200, or None for a 204."""

    def declare(handler: Handler) -> Handler:
        declared = Route(handler, action, credential, query, body, parse, failure)
        served.setdefault(pattern, {})[method] = declared
        return handler

    return declare


def authenticate(address: Address, client: str, by: Credential) -> tuple[Actor, Sandbox | None]:
    if by != "key":
        return credentials.enter(address, client, by)
    if not address.api_key:
        raise DeskhandError("EAUTH", "Set E2B_API_KEY to a token of Deskhand's.")
    return tokens.authenticate(address.api_key, client), None


def _require_known_user(request: HttpRequest) -> None:
    scheme, _, login = request.headers.get("Authorization", "").partition(" ")
    try:
        named = base64.b64decode(login if scheme == "Basic" else "").decode(errors="replace")
    except ValueError:
        raise DeskhandError("EINVAL", "The Authorization header is not valid.") from None
    for user in (named.partition(":")[0], request.GET.get("username", "")):
        if user not in _USERS:
            raise unsupported(f"Everything runs as root. For {user[:100]!r}, use sudo -u.")


def _answer(request: HttpRequest, found: Route, parts: dict[str, str]) -> HttpResponseBase:
    address, action = cast(Any, request).scope["e2b"], found.action
    actor, sandbox = authenticate(address, request.META.get("REMOTE_ADDR", ""), found.credential)
    if not action.stops:
        rate.admit(actor)
    if sandbox:
        sandbox.workspace = find_workspace(actor, action, sandbox.workspace.name)
    elif parts.pop("sandbox", None):
        sandbox = sandboxes.find(actor, action, address.sandbox)
    with gate(actor, action, sandbox.workspace if sandbox else None):
        _require_known_user(request)
        query = found.query(data=request.GET).valid_data()
        body = found.body(data=found.parse(request)).valid_data() if found.body else {}
        call = Call(request, address, actor, cast(Sandbox, sandbox), query, body)
        return as_response(found.handler(call, **parts))


def as_response(reply: Any) -> HttpResponseBase:
    if isinstance(reply, HttpResponseBase):
        return reply
    return HttpResponse(status=204) if reply is None else JsonResponse(reply, safe=False)


async def _finish(deferred: Deferred, failure: Failure, body: Body) -> HttpResponseBase:
    try:
        return await deferred.finish(body)
    except Exception as error:
        return failure(error)


def _view(methods: dict[str, Route]) -> Callable[..., HttpResponseBase]:
    @csrf_exempt
    def view(request: HttpRequest, **parts: str) -> HttpResponseBase:
        if (found := methods.get(request.method or "")) is None:
            return _no_route(request)
        try:
            response = _answer(request, found, parts)
        except Exception as error:
            return found.failure(error)
        if isinstance(response, Deferred):
            return Deferred(partial(_finish, response, found.failure))
        return response

    is_upload = any(getattr(one.handler, "streams_body", False) for one in methods.values())
    return streams_body(view) if is_upload else view


@csrf_exempt
def _no_route(request: HttpRequest) -> HttpResponse:
    message = "Deskhand does not have this part of E2B's API. Its guide to E2B lists what it has."
    return plain_failure(unsupported(message))


def url_patterns() -> list[URLPattern]:
    """The SDKs would take a 404 for a missing sandbox or file, so an unknown route is a 501."""
    known = [re_path(rf"^e2b/{pattern}\Z", _view(methods)) for pattern, methods in served.items()]
    return [*known, re_path(r"^files\Z", _view(served["files"])), re_path(r"^e2b/", _no_route)]
