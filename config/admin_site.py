"""The admin site, with its logins, page views and refusals in the audit log."""

import functools
from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse


def record(request: HttpRequest, action: str, *args: Any, actor: str = "", **detail: Any) -> None:
    # Imported late: Django makes the site before any model can be loaded.
    from workspaces.admin import actor_name
    from workspaces.services.teams import record_for_installation

    address = request.META.get("REMOTE_ADDR", "")
    record_for_installation(actor or actor_name(request), action, *args, address=address, **detail)


def _record_view(request: HttpRequest, shown: object) -> None:
    """A team gets to know who looked at its workspaces and executions."""
    from workspaces.access import Action, Actor, Operation
    from workspaces.admin import actor_name
    from workspaces.models import Workspace

    workspace = getattr(shown, "workspace", shown)
    if isinstance(workspace, Workspace):
        actor = Actor(actor_name(request), workspace.team_id)
        Operation(actor, Action("admin.view", ()), workspace, request.path).record()
    else:
        record(request, "admin.view", request.path)


class DeskhandAdminSite(admin.AdminSite):
    site_header = site_title = "Deskhand"
    index_title = "Administration"
    site_url = "/api/v1/docs"

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().login(request, extra_context)
        if request.method == "POST" and response.status_code == 302:
            record(request, "auth.login")
        elif request.method == "POST" and response.status_code == 200:
            from django.contrib.auth.models import User

            # People paste passwords into the wrong box, so only a real name is kept.
            name = request.POST.get("username", "").replace("\0", "")
            known = name if User.objects.filter(username=name).exists() else ""
            record(request, "auth.login", known, "denied", actor="anonymous")
        return response

    def logout(self, request: HttpRequest, extra_context: Any = None) -> Any:
        actor = f"user:{request.user.get_username()}"
        response = super().logout(request, extra_context)
        if not request.user.is_authenticated:
            record(request, "auth.logout", actor=actor)
        return response

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        response = super().password_change(request, extra_context)
        if response.status_code == 302:
            record(request, "auth.password_change")
        return response

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        @functools.wraps(view)
        def audited(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            try:
                response = view(request, *args, **kwargs)
            except PermissionDenied:
                record(request, "admin.view", request.path, "denied")
                raise
            is_page = response.status_code == 200 and not request.path.endswith("/jsi18n/")
            if is_page and request.user.is_authenticated:
                _record_view(
                    request, (getattr(response, "context_data", None) or {}).get("original")
                )
            return response

        return super().admin_view(audited, cacheable)
