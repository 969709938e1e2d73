"""The admin for sources and mounts. It goes through the same services as the API."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from audit.admin import ReadOnlyAdmin
from mounts.models import Mount, Source
from mounts.services import mounts, sources
from mounts.services.sources import DEFINITION
from workspaces.access import Actor
from workspaces.edit_admin import EditAdmin
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.signed_in import actor_of, as_error_message


@admin.register(Source)
class SourceAdmin(EditAdmin):
    """A source reaches the host, so only superusers add and delete them."""

    fields = ("team", "name", *DEFINITION)
    list_display = ("name", "team", *DEFINITION)
    list_filter = ("team", "kind")
    list_select_related = ("team",)
    search_fields = ("name", "location")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return bool(getattr(request.user, "is_superuser", False))

    def has_change_permission(self, request: HttpRequest, obj: Source | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Source | None = None) -> bool:
        return self.has_add_permission(request)

    def save_model(self, request: HttpRequest, obj: Source, form: Any, change: bool) -> None:
        definition = forms.model_to_dict(obj, DEFINITION)
        obj.pk = sources.create(actor_of(request, obj.team_id), obj.name, **definition).pk

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        in_use = [f"Workspace: {w}" for source in objs for w in sources.users(source)]
        return [str(source) for source in objs], {"sources": len(objs)}, set(), in_use

    def delete_model(self, request: HttpRequest, obj: Source) -> None:
        sources.delete(actor_of(request, obj.team_id), obj.name)


@admin.register(Mount)
class MountAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "workspace", "source", "mode", "state", "waiting", "problem")
    fields = ("workspace", "path", *list_display[2:], "retry_at", "loaded_at", "version")
    list_filter = ("workspace__team", "mode")
    list_select_related = ("workspace", "source")
    search_fields = ("path", "workspace__name", "source__name")
    actions = ("refresh", "unmount")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Mount]:
        return Mount.objects.filter(workspace__deleted_at=None)

    @admin.display(description="files to write back")
    def waiting(self, mount: Mount) -> int:
        return len(mount.pending)

    @admin.display
    def problem(self, mount: Mount) -> str:
        return str(mount.error["message"]) if mount.error else ""

    def has_refresh_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("mounts.change_mount")

    def has_unmount_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("mounts.delete_mount")

    @admin.action(description="Refresh the selected mounts", permissions=["refresh"])
    def refresh(self, request: HttpRequest, queryset: QuerySet[Mount]) -> None:
        self._for_each(request, queryset, mounts.refresh, "refreshed")

    @admin.action(description="Unmount the selected mounts", permissions=["unmount"])
    def unmount(self, request: HttpRequest, queryset: QuerySet[Mount]) -> None:
        self._for_each(request, queryset, mounts.delete, "unmounted")

    def _for_each(
        self,
        request: HttpRequest,
        queryset: QuerySet[Mount],
        service: Callable[[Actor, Workspace, int], object],
        done: str,
    ) -> None:
        for mount in queryset:
            with as_error_message(request, f"{mount.workspace}: "):
                actor = actor_of(request, (workspace := mount.workspace).team_id)
                placement.call_at_home(workspace, service, actor, workspace, mount.pk)
                self.message_user(request, f"{mount} of {mount.workspace} is {done}.")
