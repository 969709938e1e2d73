from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from audit.models import Event


class ReadOnlyAdmin(admin.ModelAdmin[Any]):
    """For superusers too."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin):
    list_display = ("time", "actor", "action", "outcome", "workspace", "target", "revision")
    list_filter = ("outcome", "action")
    search_fields = ("actor", "workspace", "target", "execution")
    ordering = ("-id",)
    show_full_result_count = False
