"""Takes the links that its reader would be refused off a row's page in the admin."""

from collections.abc import Callable
from typing import Any, cast

from django.contrib import admin
from django.http import HttpRequest
from django.urls import resolve


def drop_refused(request: HttpRequest, context: dict[str, Any]) -> None:
    if (url := context.get("absolute_url")) and not _is_in_team(request, url):
        context["has_absolute_url"] = False
    form = context["adminform"]
    # Django links a read-only relation to its page, whoever reads it.
    texts = {
        field.name: _as_text(field)
        for field in context["opts"].fields
        if field.is_relation
        and field.name in form.readonly_fields
        and not _may_view(request, field.related_model)
    }
    form.readonly_fields = [*form.readonly_fields, *texts.values()]
    form.fieldsets = [
        (title, options | {"fields": [texts.get(name, name) for name in options["fields"]]})
        for title, options in form.fieldsets
    ]


def _is_in_team(request: HttpRequest, url: str) -> bool:
    """Staff see every team in the admin, but only their own teams in the web UI."""
    # It is imported late, because Django makes the site before any model can be loaded.
    from workspaces.services import members

    teams = members.actors_of(cast(Any, request.user))
    return resolve(url).kwargs.get("team") in {team.name for team in teams}


def _may_view(request: HttpRequest, model: Any) -> bool:
    is_shown = admin.site.is_registered(model)
    return is_shown and admin.site.get_model_admin(model).has_view_or_change_permission(request)


def _as_text(field: Any) -> Callable[[Any], str]:
    @admin.display(description=field.verbose_name)
    def text(row: Any) -> str:
        return str(getattr(row, field.name) or "-")

    text.__name__ = f"{field.name}_as_text"
    return text
