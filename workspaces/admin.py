"""The admin for teams, members, tokens and workspaces. It uses the same services as the API."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils import timezone

from audit import chain
from audit.admin import ReadOnlyAdmin
from workspaces import hooks
from workspaces.api.parsing import checked
from workspaces.api.workspaces import WorkspaceSettings, figures
from workspaces.edit_admin import EditAdmin
from workspaces.forms import EditModelForm
from workspaces.models import (
    DEFAULT_TEAM,
    NAME,
    DeletedWorkspace,
    Member,
    Scope,
    Team,
    Token,
    Workspace,
    default_policies,
    default_scopes,
)
from workspaces.quotas import limits
from workspaces.services import members, policy_assignment, tokens, workspaces
from workspaces.signed_in import (
    TOKEN_MADE_ALREADY,
    actor_name,
    actor_of,
    as_error_message,
    as_form_error,
    only_once,
)

_SETTINGS = [str(field.source) for field in WorkspaceSettings().fields.values()]


@admin.register(Team)
class TeamAdmin(EditAdmin):
    fields = ("name", *limits.FIELDS)
    list_display = ("name", "id", *limits.FIELDS, "created_at")
    search_fields = ("name",)

    def view_on_site(self, team: Team) -> str:
        return reverse("webui:team", args=[team.name]) if NAME.match(team.name) else ""

    def get_readonly_fields(self, request: HttpRequest, obj: Team | None = None) -> list[str]:
        """Limits divide the host among teams, so they are for superusers."""
        fixed = ["name"] if obj and obj.name == DEFAULT_TEAM else []
        return fixed if getattr(request.user, "is_superuser", False) else [*fixed, *limits.FIELDS]

    def has_change_permission(self, request: HttpRequest, obj: Team | None = None) -> bool:
        has_fields = len(self.get_readonly_fields(request, obj)) < len(self.fields)
        return has_fields and super().has_change_permission(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Team | None = None) -> bool:
        return False  # Nobody would be left to read its audit log.

    def values_of(self, obj: Team) -> dict[str, Any]:
        return forms.model_to_dict(obj, ["name", *limits.FIELDS])

    def save_model(self, request: HttpRequest, obj: Team, form: Any, change: bool) -> None:
        obj.save(update_fields=form.changed_data if change else None)
        transaction.on_commit(lambda: limits.forget(obj.id))
        action = "team.update" if change else "team.create"
        detail = {"before": form.initial} if change else {}
        detail["after"] = {name: getattr(obj, name) for name in form.changed_data}
        chain.record(obj.id, actor_name(request), action, target=obj.name, detail=detail)


@admin.register(Member)
class MemberAdmin(EditAdmin):
    fields = ("team", "user", "role")
    list_display = ("user", "team", "role", "created_at")
    list_filter = ("team", "role")
    list_select_related = ("team", "user")
    search_fields = ("user__username", "team__name")

    def view_on_site(self, member: Member) -> str:
        return reverse("webui:members", args=[member.team.name])

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return ("team", "user") if obj else ()

    def values_of(self, obj: Member) -> dict[str, Any]:
        return {"role": obj.role}

    def save_model(self, request: HttpRequest, obj: Member, form: Any, change: bool) -> None:
        if not change:
            obj.pk = members.add(actor_of(request, obj.team_id), str(obj.user), obj.role).pk
        elif form.has_changed():
            members.change_role(actor_of(request, obj.team_id), obj.pk, obj.role)

    def delete_model(self, request: HttpRequest, obj: Member) -> None:
        members.remove(actor_of(request, obj.team_id), obj.pk)


class ExactJSON(forms.JSONField):
    empty_values = [None, ""]  # Django's own field also turns [] and {} into null.


class WorkspaceForm(EditModelForm):
    request: HttpRequest
    env = ExactJSON(required=False, help_text="Its values are stored encrypted.")

    class Meta:
        field_classes = dict.fromkeys(("backends", "egress", "labels", "local_paths"), ExactJSON)
        help_texts = {
            "egress": 'A policy for each backend, such as {"default": "none", "container": "npm"}.'
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.initial["env"] = self.instance.readable_env

    def check(self, cleaned: dict[str, Any]) -> None:
        sent = {name: cleaned[name] or {} for name in ("egress", "env", "labels")}
        sent |= {name: cleaned[name] for name in ("name", "backends", "skills", "keep_system")}
        with as_form_error():
            valid = checked(WorkspaceSettings, sent, local_paths=cleaned["local_paths"] or [])
        team = cleaned.get("team") or self.instance.team
        others = team.workspaces.filter(deleted_at=None).exclude(pk=self.instance.pk)
        if others.filter(name=cleaned["name"]).exists():
            raise forms.ValidationError({"name": "The team has a workspace of that name."})
        self.settings = valid | {"expires_at": cleaned["expires_at"]}
        with as_form_error():
            actor = actor_of(self.request, team.id)
            edited = Workspace(team=team, **self.settings)
            policy_assignment.check_assignment(actor, self.instance.egress, edited.egress)
            had = hooks.execution.backend_names(self.instance)
            policy_assignment.check_new_backends(actor, edited, had)
            if self.instance.created_at:
                workspaces.check_local_paths(self.instance, edited.local_paths)
            if edited.skills and not self.instance.skills:
                edited.id, edited.created_at = self.instance.id, self.instance.created_at
                hooks.mounts.check_skills(edited)
        cleaned.update(self.settings)


@admin.register(Workspace)
class WorkspaceAdmin(EditAdmin):
    form = WorkspaceForm
    fields = ("team", *_SETTINGS, "contents")
    list_display = ("name", "team", "contents", "egress", "created_at")
    list_filter = ("team",)
    search_fields = ("name",)

    def view_on_site(self, workspace: Workspace) -> str:
        if not NAME.match(workspace.name):  # An invalid form leaves the typed name here.
            return ""
        return reverse("webui:workspace", args=[workspace.team.name, workspace.name])

    @admin.display
    def contents(self, workspace: Workspace) -> str:
        if workspace.created_at is None:
            return "empty"
        return "revision {revision}: {entries} entries, {size} bytes".format(**figures(workspace))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Workspace]:
        return super().get_queryset(request).filter(deleted_at=None).select_related("team")

    @admin.display
    def variables(self, workspace: Workspace) -> str:
        return ", ".join(workspace.sealed_env)

    def get_fields(self, request: HttpRequest, obj: Workspace | None = None) -> Any:
        """Shows a read-only user the names in `env` and not the values, as the API does."""
        if obj is None or self.has_change_permission(request, obj):
            return self.fields
        return ["variables" if name == "env" else name for name in self.fields]

    def get_readonly_fields(self, request: HttpRequest, obj: Workspace | None = None) -> list[str]:
        return ["contents", "team", "variables"] if obj else ["contents"]

    def save_model(self, request: HttpRequest, obj: Workspace, form: Any, change: bool) -> None:
        if not change:
            workspaces.create(actor_of(request, obj.team_id), id=obj.id, **form.settings)
            obj.refresh_from_db()
            return
        stored = Workspace.objects.get(pk=obj.pk)
        edited = {name: form.settings[name] for name in form.changed_data}
        if changed := {n: v for n, v in edited.items() if v != workspaces.setting(stored, n)}:
            workspaces.update(actor_of(request, obj.team_id), stored, merge=True, **changed)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        return [str(workspace) for workspace in objs], {"workspaces": len(objs)}, set(), []

    def delete_model(self, request: HttpRequest, obj: Workspace) -> None:
        workspaces.delete(actor_of(request, obj.team_id), obj)


@admin.register(DeletedWorkspace)
class DeletedWorkspaceAdmin(ReadOnlyAdmin):
    list_display = fields = ("name", "team", "deleted_at", "erased_at")
    list_filter = ("team",)
    search_fields = ("name",)
    actions = ("bring_back",)

    def has_undelete_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("workspaces.add_workspace")

    @admin.action(description="Bring the selected workspaces back", permissions=["undelete"])
    def bring_back(self, request: HttpRequest, queryset: QuerySet[DeletedWorkspace]) -> None:
        for workspace in queryset:
            with as_error_message(request, f"{workspace}: "):
                workspaces.undelete(actor_of(request, workspace.team_id), str(workspace.pk))
                self.log_change(request, Workspace.objects.get(pk=workspace.pk), "Brought back.")
                self.message_user(request, f"{workspace} is back.")


class WorkspaceChoice(forms.ModelChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, obj: Workspace) -> str:
        return f"{obj.team}/{obj}"


class TokenForm(forms.ModelForm[Token]):
    request: HttpRequest
    scopes = forms.MultipleChoiceField(
        choices=Scope.choices, widget=forms.CheckboxSelectMultiple, initial=default_scopes
    )
    workspace = WorkspaceChoice(
        Workspace.objects.filter(deleted_at=None).select_related("team"), required=False
    )
    policies = forms.CharField(
        required=False, help_text="Egress policies that it may assign, separated by commas."
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        field = self.fields.get("scopes")
        is_superuser = getattr(self.request.user, "is_superuser", False)
        if isinstance(field, forms.MultipleChoiceField) and not is_superuser:
            field.choices = [one for one in Scope.choices if one[0] != Scope.OPERATOR]
            field.error_messages["invalid_choice"] = "Only a superuser can grant other scopes."

    def clean_policies(self) -> list[str]:
        return self.cleaned_data["policies"].replace(",", " ").split() or default_policies()

    def clean(self) -> dict[str, Any]:
        cleaned = super().clean() or {}
        if team := cleaned.get("team"):
            with as_form_error():
                policy_assignment.require(team.id, "Policies", cleaned.get("policies", ()))
        if cleaned.get("workspace") and cleaned["workspace"].team != team:
            raise forms.ValidationError({"workspace": "That workspace belongs to another team."})
        if cleaned.get("expires_at") and cleaned["expires_at"] <= timezone.now():
            raise forms.ValidationError({"expires_at": "That time has passed."})
        return cleaned


@admin.register(Token)
class TokenAdmin(EditAdmin):
    form = TokenForm
    fields = ("team", "name", "scopes", "policies", "workspace", "expires_at")
    list_display = ("name", "prefix", "team", "scopes", "workspace", "state", "last_used_at")
    list_filter = ("team",)
    list_select_related = ("team", "workspace")
    search_fields = ("name", "prefix")
    actions = ("revoke",)

    @admin.display
    def state(self, token: Token) -> str:
        if token.why_unusable and not token.why_work_ends:
            return "revoked, but its work goes on"
        return token.why_unusable or "active"

    def has_change_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        """A token is never edited. The right to change one is the right to revoke it."""
        return obj is None and super().has_change_permission(request)

    def has_delete_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Token, form: Any, change: bool) -> None:
        fields = {name: getattr(obj, name) for name in self.fields if name != "team"}
        with only_once(request, TOKEN_MADE_ALREADY):
            token, secret = tokens.create(actor_of(request, obj.team_id), **fields)
        obj.pk, vars(obj)["secret"] = token.pk, secret

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **options: Any
    ) -> HttpResponse:
        """Saving always leads to the page with the secret."""
        context.update(show_save_and_add_another=False, show_save_and_continue=False)
        return super().render_change_form(request, context, *args, **options)

    def response_add(self, request: HttpRequest, obj: Token, *args: Any, **_: Any) -> HttpResponse:
        # The secret goes in the page, because a message would be kept in a cookie or session.
        context = {"title": "New token", "token": obj, "secret": vars(obj)["secret"]}
        context["may_list"] = self.has_view_or_change_permission(request)
        return TemplateResponse(
            request, "admin/new_token.html", self.admin_site.each_context(request) | context
        )

    @admin.action(description="Revoke the selected tokens", permissions=["change"])
    def revoke(self, request: HttpRequest, queryset: QuerySet[Token]) -> None:
        for token in queryset.filter(Q(revoked_at=None) | Q(keeps_running=True)):
            tokens.revoke(actor_of(request, token.team_id), token.pk)
            self.log_change(request, token, "Revoked.")
        self.message_user(
            request, "The selected tokens no longer work, and what they ran is ended."
        )
