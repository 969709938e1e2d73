from typing import Any

from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse

from audit import numbering
from audit.models import Event, Review


class ReadOnlyAdmin(admin.ModelAdmin[Any]):
    """Nobody may change these rows, not even a superuser."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def _page_of(event: Event) -> str:
    # The model is looked up by name, because this app may not import the one that has teams.
    team = apps.get_model("workspaces.Team").objects.filter(pk=event.team_id).first()
    has_page = team and not numbering.is_stray(event)
    return reverse("webui:event", args=[team.name, event.seq]) if has_page else ""


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin):
    list_display = ("time", "actor", "action", "outcome", "workspace", "target", "revision")
    list_filter = ("outcome", "action")
    search_fields = ("actor", "workspace", "action", "target", "execution", "detail")
    ordering = ("-id",)
    show_full_result_count = False

    def view_on_site(self, event: Event) -> str:
        return _page_of(event)


@admin.register(Review)
class ReviewAdmin(ReadOnlyAdmin):
    list_display = ("time", "verdict", "actor", "workspace", "event", "note")
    list_filter = ("verdict", "is_latest")
    list_select_related = ("event",)
    search_fields = ("actor", "note", "event__workspace")

    @admin.display(ordering="event__workspace")
    def workspace(self, review: Review) -> str:
        return review.event.workspace

    def view_on_site(self, review: Review) -> str:
        return _page_of(review.event)
