"""The base of every API view: authenticate, find the workspace, check the scope, then parse."""

import functools
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle
from rest_framework.views import APIView

from deskhand import records
from primitives.errors import DeskhandError
from workspaces.access import Action, Actor, Operation, find_workspace, gate
from workspaces.api.errors import error_response
from workspaces.api.paging import PageQuery, Pager, page_of
from workspaces.api.parsing import Query, StrictFields, parse_json
from workspaces.api.replies import serializer_of
from workspaces.models import Workspace
from workspaces.quotas import rate
from workspaces.services import tokens

Handler = Callable[..., Any]
Json = dict[str, Any]

W = r"workspaces/(?P<workspace>[^/]+)"


class Error(records.Record):
    error: records.Problem


@dataclass(frozen=True)
class Call(Pager):
    actor: Actor
    workspace: Workspace  # This is None unless the route is under a workspace.
    body: dict[str, Any]


def bearer_secret(header: str) -> str:
    scheme, _, secret = header.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def actor_of_token(request: HttpRequest) -> Actor:
    secret = bearer_secret(request.META.get("HTTP_AUTHORIZATION", ""))
    return tokens.authenticate(secret, request.META.get("REMOTE_ADDR", ""))


def record_bad_request(actor: Actor, path: str, error: DeskhandError) -> None:
    """Writes the event of a request that is refused before its action is known."""
    Operation(actor, Action("api.request", ()), target=path).record_failure(error)


class BearerToken(BaseAuthentication):
    """Makes `request.auth` the token's actor. No user stands behind a token."""

    def authenticate(self, request: Request) -> tuple[None, Actor]:
        return None, actor_of_token(request._request)


class TeamRate(BaseThrottle):
    def allow_request(self, request: Request, view: APIView) -> bool:
        """Raises instead of returning False, so that the refusal names its limit."""
        action = getattr(getattr(view, str(request.method).lower(), None), "action", None)
        if not (action and action.stops):
            rate.admit(cast(Actor, request.auth))
        return True


class Endpoint(APIView):
    """A subclass in any module of an app's `api` is served at its `path`, below /api/v1/."""

    served: ClassVar[dict[str, type["Endpoint"]]] = {}  # Each subclass is here, by its pattern.
    authentication_classes = [BearerToken]
    throttle_classes = [TeamRate]
    http_method_names = ["get", "head", "post", "put", "patch", "delete"]

    def __init_subclass__(cls, path: str) -> None:
        cls.served[rf"^api/v1/{path}\Z"] = cls  # The router drops any trailing slash first.

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Skips negotiation, because a route has one kind of reply whatever Accept says."""
        return None, None

    def http_method_not_allowed(self, request: HttpRequest, *args: Any, **parts: Any) -> Any:
        error = DeskhandError("EMETHOD", f"This route takes {', '.join(self.allowed_methods)}.")
        record_bad_request(cast(Actor, self.request.auth), request.path, error)
        raise error

    def handle_exception(self, exc: Exception) -> Any:
        return error_response(exc)


def route(
    action: Action,
    summary: str,
    *,
    query: type[Query] | None = None,
    body: type[StrictFields] | None = None,
    replies: dict[Any, Any] | None = None,
    lists: type | None = None,
    **schema: Any,
) -> Callable[[Handler], Handler]:
    """Declares one method of an endpoint, for both the gate and the OpenAPI schema.

    `replies` gives the record for each status, and `lists` the record of a page's results. With
    neither, the reply is empty. The method returns a response, or data for the first status.
    """
    declared = {200: page_of(lists)} if lists else replies or {204: None}
    shapes = declared | {"4XX": Error, "5XX": Error}
    query = query or (PageQuery if lists else None)

    def decorate(handler: Handler) -> Handler:
        @functools.wraps(handler)
        def gated(view: Endpoint, request: Request, **parts: str) -> HttpResponseBase:
            actor, name = cast(Actor, request.auth), parts.pop("workspace", None)
            workspace = None if name is None else find_workspace(actor, action, name)
            target = posixpath.join("/workspace", parts["path"]) if "path" in parts else ""
            with gate(actor, action, workspace, target, parts.get("execution", "")):
                plain = request._request
                asked = (query or Query)(data=plain.GET).valid_data()
                patch = plain.method == "PATCH"
                sent = body(data=parse_json(plain.body), partial=patch).valid_data() if body else {}
                call = Call(plain, asked, actor, cast(Workspace, workspace), sent)
                if isinstance(reply := handler(view, call, **parts), HttpResponseBase):
                    return reply
                status = next(iter(declared))
                if reply is None:
                    return HttpResponse(status=status)
                return JsonResponse(reply, status=status)

        gated.action = action  # type: ignore[attr-defined]
        scopes = (" or " if action.either else " and ").join(f"`{s}`" for s in action.scopes)
        return extend_schema(
            **{
                "operation_id": action.name.replace(".", "_"),
                "tags": [action.name.partition(".")[0]],
                "summary": summary,
                "description": f"{handler.__doc__ or ''}\n\nNeeds {scopes}.".strip(),
                "request": body,
                "responses": {status: serializer_of(shape) for status, shape in shapes.items()},
                "auth": [{"token": []}],
                **schema,
                "parameters": [*([query] if query else []), *schema.get("parameters", ())],
            }
        )(gated)

    return decorate
