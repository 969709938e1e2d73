from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse

from audit.admin import ReadOnlyAdmin
from sharing.models import Artifact, ArtifactToken, Asset, Preview
from sharing.services import artifact_tokens, artifacts, assets, previews
from workspaces.placement import placement
from workspaces.signed_in import actor_of, as_error_message


class _WithdrawAdmin(ReadOnlyAdmin):
    """Its one action goes through the service, and outside any transaction of the admin's."""

    actions = ("withdraw",)
    list_filter = ("workspace__team",)
    list_select_related = ("workspace",)
    permission = ""

    def has_withdraw_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(self.permission)

    def view_on_site(self, shared: Any) -> str:
        workspace = getattr(shared, "artifact", shared).workspace
        if workspace is None or workspace.deleted_at:
            return ""
        return reverse("webui:shared", args=[workspace.team.name, workspace.name])

    def remove(self, request: HttpRequest, shared: Any) -> None:
        raise NotImplementedError

    @admin.action(description="Withdraw the selected, for good", permissions=["withdraw"])
    def withdraw(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        for shared in queryset:
            with as_error_message(request, f"{shared}: "):
                self.remove(request, shared)


@admin.register(Artifact)
class ArtifactAdmin(_WithdrawAdmin):
    list_display = ("name", "workspace", "size", "created_by", "pushed_at")
    search_fields = ("name", "workspace__name", "imported_from")
    permission = "sharing.delete_artifact"

    def remove(self, request: HttpRequest, shared: Artifact) -> None:
        actor = actor_of(request, (workspace := shared.workspace).team_id)
        placement.call_at_home(workspace, artifacts.delete, actor, workspace, shared.name)


@admin.register(ArtifactToken)
class ArtifactTokenAdmin(_WithdrawAdmin):
    list_display = ("prefix", "artifact", "scope", "created_by", "expires_at", "revoked_at")
    list_filter = ("scope",)
    list_select_related = ("artifact",)
    search_fields = ("prefix", "artifact__name")
    exclude = ("digest",)
    permission = "sharing.change_artifacttoken"

    def remove(self, request: HttpRequest, shared: ArtifactToken) -> None:
        workspace = shared.artifact.workspace
        artifact_tokens.revoke(
            actor_of(request, workspace.team_id), workspace, shared.artifact.name, shared.pk
        )


@admin.register(Preview)
class PreviewAdmin(_WithdrawAdmin):
    list_display = ("id", "workspace", "port", "created_by", "expires_at")
    search_fields = ("workspace__name", "created_by")
    permission = "sharing.delete_preview"

    def remove(self, request: HttpRequest, shared: Preview) -> None:
        previews.delete(actor_of(request, shared.workspace.team_id), shared.workspace, shared.pk)


@admin.register(Asset)
class AssetAdmin(_WithdrawAdmin):
    list_display = ("name", "workspace", "size", "created_by", "expires_at")
    search_fields = ("path", "workspace__name")
    permission = "sharing.delete_asset"

    def remove(self, request: HttpRequest, shared: Asset) -> None:
        if shared.workspace:
            assets.delete(actor_of(request, shared.workspace.team_id), shared.workspace, shared.pk)
