"""The admin site, with its page views and refusals in the audit log."""

import functools
from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import path, reverse

from operations import admin_links

_FOUND = 10


def _accounts() -> Any:
    # It is imported late, because Django makes the site before any model can be loaded.
    from webui.views import accounts

    return accounts


def record(request: HttpRequest, action: str, *args: Any, **detail: Any) -> None:
    _accounts().record(request, action, *args, **detail)


def _record_view(request: HttpRequest, shown: object) -> None:
    """Logs a view of a workspace's data in its team's chain, so the team knows who saw it."""
    from workspaces.models import Workspace
    from workspaces.signed_in import actor_name

    workspace = getattr(shown, "workspace", shown)
    if isinstance(workspace, Workspace):
        workspace.record_event("admin.view", actor_name(request), target=request.path)
    else:
        record(request, "admin.view", request.path)


class DeskhandAdminSite(admin.AdminSite):
    site_header = site_title = "Deskhand"
    index_title = "Administration"
    site_url = "/"

    def login(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return _accounts().sign_in(request, reverse("admin:index"))

    def logout(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return _accounts().sign_out(request)

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return _accounts().change_password(request)

    def get_urls(self) -> list[Any]:
        return [path("search/", self.admin_view(self.search), name="search"), *super().get_urls()]

    def search(self, request: HttpRequest) -> HttpResponse:
        """Searches every list that the user may see."""
        query, sections = request.GET.get("q", "").replace("\0", "").strip()[:200], []
        for model, shown in self._registry.items() if query else ():
            if not shown.has_view_or_change_permission(request):
                continue
            name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
            rows, _ = shown.get_search_results(request, shown.get_queryset(request), query)
            # The long lists take seconds to read through, so they are searched only on request.
            is_read = shown.show_full_result_count
            found = list(rows.distinct()[:_FOUND]) if is_read else []
            links = [(row, reverse(f"{name}_change", args=[row.pk])) for row in found]
            if found or not is_read:
                sections.append(
                    (model._meta.verbose_name_plural, reverse(f"{name}_changelist"), links)
                )
        sections.sort(key=lambda section: not section[2])
        context = {"title": "Search", "query": query, "sections": sections}
        return TemplateResponse(request, "admin/search.html", self.each_context(request) | context)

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
                context = getattr(response, "context_data", None) or {}
                _record_view(request, context.get("original"))
                if "adminform" in context:
                    admin_links.drop_refused(request, context)
            return response

        return super().admin_view(audited, cacheable)
