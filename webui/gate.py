"""The gate of every page in a team. `page` is to a view what `route` is to an API endpoint: it
finds the person's role and the workspace, and checks the scope."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.http.response import HttpResponseBase
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from primitives import paths
from primitives.errors import DeskhandError
from webui import links
from webui.render.plain import visible
from workspaces import withdrawal
from workspaces.access import Action, Actor, find_workspace, gate
from workspaces.api.errors import STATUSES, error_response
from workspaces.api.files import path_in_url
from workspaces.errors import as_deskhand_error
from workspaces.models import Scope, Team, Workspace
from workspaces.services import members, refusals
from workspaces.signed_in import actor_name

Handler = Callable[..., HttpResponseBase]
H = TypeVar("H", bound=Handler)

TEAM = "teams/<name:team>"
WORKSPACE = TEAM + "/workspaces/<name:workspace>"

pages: list[tuple[str, Handler, str]] = []  # Each has a route, a gated view and a name.


@dataclass(frozen=True)
class Visit:
    """Holds one request for a page, with who made it and the team that the page is in."""

    request: HttpRequest
    teams: list[Team]
    team: Team
    actor: Actor
    workspace: Workspace  # It is None on a page that is not under a workspace.

    @property
    def team_url(self) -> str:
        return links.of_team(self.team.name)

    @property
    def url(self) -> str:
        return links.of_workspace(self.team.name, self.workspace.name) if self.workspace else ""

    @property
    def posted(self) -> QueryDict | None:
        return self.request.POST if self.request.method == "POST" else None

    def at(self, url: str) -> "Visit":
        """Shows a refused form in the page that it came from. That page's links, its live parts and
        the browser's address then lead there, and not to where the form was sent."""
        self.request.path = url
        vars(self.request)["shown_at"] = url
        return self

    def text(self, name: str) -> str:
        """Returns a parameter of the query, without characters that a database would refuse."""
        return self.request.GET.get(name, "").replace("\0", "").encode(errors="replace").decode()

    def raw(self, name: str) -> bytes:
        return paths.raw(self.request.GET.get(name, ""))

    def number(self, name: str) -> int | None:
        typed = (self.request.POST.get(name) or self.text(name)).strip()
        if typed and not (typed.isascii() and typed.isdigit() and len(typed) < 19):
            raise DeskhandError("EINVAL", f"{name}: Give a whole number.")
        return int(typed) if typed else None

    def page_of(self, rows: QuerySet[Any], size: int) -> tuple[list[Any], int | None]:
        """Returns the newest rows below the id in `before`, and `before` for the next page."""
        if before := self.number("before"):
            rows = rows.filter(id__lt=before)
        found = list(rows.order_by("-id")[: size + 1])
        return found[:size], found[size - 1].pk if found[size:] else None

    def file_url(self, path: bytes, revision: int | None = None, page: str = "files") -> str:
        return f"{self.url}/{page}{links.tail(path)}{links.query(revision=revision)}"

    def render(self, template: str, status: int = 200, **context: Any) -> HttpResponse:
        shared = {name: getattr(self, name) for name in ("teams", "team", "workspace", "team_url")}
        shared |= {"url": self.url, "can": {s: self.actor.has(s) for s in Scope.values}}
        return render(self.request, template, status, **shared | context)

    def done(self, message: str, url: str, level: int = messages.SUCCESS) -> HttpResponse:
        """Redirects to `url`, whose page shows the message."""
        messages.add_message(self.request, level, visible(message)[:500])
        return see_other(url)


def see_other(url: str) -> HttpResponse:
    return HttpResponseRedirect(url, status=303)


def render(request: HttpRequest, template: str, status: int = 200, **context: Any) -> HttpResponse:
    form = context.get("form")
    if status == 200 and isinstance(form, BaseForm) and form.errors:
        status = getattr(form, "status", 400)
    page = render_to_string(f"webui/{template}", context, request)
    return HttpResponse(page.encode(errors="replace"), status=status)


def to_sign_in(request: HttpRequest) -> HttpResponse:
    if request.method in ("GET", "HEAD"):
        return see_other(settings.LOGIN_URL + links.query(next=links.here(request)))
    return refuse(request, DeskhandError("EAUTH", "You are signed out, so nothing was done."))


def refuse(request: HttpRequest, error: DeskhandError, visit: Visit | None = None) -> HttpResponse:
    """Answers with the error page, or with JSON for an upload."""
    if request.method == "PUT":
        return error_response(error)
    show = visit.render if visit else functools.partial(render, request)
    return show(
        "error.html", STATUSES.get(error.code, 500), error=error, form_url=_form_url(request)
    )


def _form_url(request: HttpRequest) -> str:
    """Returns the address of the page whose form was sent, if that is one of ours."""
    source, own = request.headers.get("Referer", ""), f"{request.scheme}://{request.get_host()}"
    path = source.removeprefix(own) if request.method == "POST" else ""
    return path if path[:1] == "/" and url_has_allowed_host_and_scheme(path, None) else ""


def page(route: str, action: Action, *methods: str, name: str = "") -> Callable[[H], H]:
    """Serves a view at `route` to those with the action's scopes. It takes GET unless told
    otherwise. The function itself stays ungated, so that another view can call it."""
    allowed = methods or ("GET",)

    def decorate(handler: H) -> H:
        @functools.wraps(handler)
        def gated(request: HttpRequest, team: str, **parts: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return to_sign_in(request)
            visit = None
            try:
                visit = _enter_team(request, team, action)
                if "workspace" in parts:
                    found = find_workspace(visit.actor, action, parts.pop("workspace"))
                    visit = replace(visit, workspace=found)
                if parts.get("path", b"").startswith(b"/"):
                    parts["path"] = path_in_url(paths.text(parts["path"]))
                target = paths.absolute(parts["path"]) if "path" in parts else ""
                with gate(visit.actor, action, visit.workspace, target, parts.get("name", "")):
                    if ("GET" if request.method == "HEAD" else request.method) not in allowed:
                        message = f"This address takes {' or '.join(allowed)}."
                        raise DeskhandError("EMETHOD", message)
                    return handler(visit, **parts)
            except Exception as failure:
                return refuse(request, as_deskhand_error(failure), visit)

        vars(gated).update(action=action, methods=allowed)
        pages.append((route, gated, name))
        return handler

    return decorate


def _enter_team(request: HttpRequest, name: str, action: Action) -> Visit:
    """A team that does not exist and one that the person is not in look the same."""
    user = cast(User, request.user)
    actors = members.actors_of(user)
    for team, actor in actors.items():
        if team.name == name:
            session = request.session.session_key
            withdrawal.require(_require_access, session, user.pk, user.password, actor)
            return Visit(request, list(actors), team, actor, cast(Workspace, None))
    team_id = Team.objects.filter(name=name).values_list("id", flat=True).first()
    detail = {"code": "ENOENT", "reason": "Not a member of the team."}
    refusals.record(action.name, detail, actor_name(request), team_id, request.path[:200])
    raise DeskhandError("ENOENT", f"You are in no team named {name}.")


def _require_access(session: str, user_id: int, password_hash: str, actor: Actor) -> None:
    user = User.objects.filter(pk=user_id, is_active=True, password=password_hash).first()
    if user is None or not Session.objects.filter(pk=session, expire_date__gt=timezone.now()):
        raise DeskhandError("EAUTH", "You are signed out.")
    roles = members.actors_of(user).values()
    if not any(now.team_id == actor.team_id and now.scopes >= actor.scopes for now in roles):
        raise DeskhandError("EACCES", "Your role in the team has changed.")
