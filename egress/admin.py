"""The admin for policies and secrets. It goes through the same services as the API."""

from typing import Any

from django.contrib import admin
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.decorators import method_decorator
from django.utils.html import format_html_join
from django.views.decorators.debug import sensitive_post_parameters

from egress import forms
from egress.api.fields import Trial
from egress.decision import MAX_RULES
from egress.models import Policy, Rule, Secret
from egress.services import policies, secrets
from workspaces import edit_admin
from workspaces.access import Actor
from workspaces.edit_admin import EditAdmin
from workspaces.errors import error_messages
from workspaces.signed_in import actor_of


class _TeamOwnedAdmin(EditAdmin):
    list_select_related = ("team",)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return ("team", "name", "used_by") if obj else ("used_by",)


def _needs_superuser(request: HttpRequest, policy: Policy | None) -> bool:
    if policy is None:
        return False
    actor = actor_of(request, policy.team_id)
    return not policies.may_change(actor, policy.mode, policy.allow_networks)


def _tested(
    actor: Actor, name: str, asked: dict[str, str], unsaved: policies.Fields | None = None
) -> dict[str, Any]:
    if not asked["url"].strip():
        return {"problem": "Give a URL to test."}
    if not (trial := Trial(data=asked)).is_valid():
        return {"problem": " ".join(error_messages(trial.errors))}
    return {"verdict": policies.judge(actor, name, trial.validated_data["request"], unsaved)}


class RuleInline(admin.TabularInline[Rule, Policy]):
    model = Rule
    form = forms.RuleForm
    formset = forms.RuleFormSet
    fields = ("action", "host", "ports", "methods", "path_prefix")
    extra = 1
    max_num = MAX_RULES

    # A rule is a part of its policy, and has no permissions of its own.
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        is_permitted = request.user.has_perm(f"egress.{'change' if obj else 'add'}_policy")
        return is_permitted and not _needs_superuser(request, obj)

    has_add_permission = has_delete_permission = has_change_permission


@admin.register(Policy)
class PolicyAdmin(_TeamOwnedAdmin):
    form = forms.PolicyForm
    change_form_template = "admin/policy.html"
    change_list_template = "admin/policies.html"
    inlines = (RuleInline,)
    list_display = ("name", "team", "mode", "report_only", "rule_count", "updated_at")
    list_filter = ("team", "mode")
    search_fields = ("name", "rules__host")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        may_edit = obj is None or self.has_change_permission(request, obj)
        shows_networks = getattr(request.user, "is_superuser", False) or not may_edit
        return (
            *("team", "name", "mode", "report_only", "include"),
            *(("allow_networks",) if shows_networks else ()),
            "secrets",
            *(("used_by",) if obj else ()),
            *(("allow", "deny", "opened_at") if may_edit else ()),
        )

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).annotate(rule_count=Count("rules", distinct=True))

    @admin.display(description="rules", ordering="rule_count")
    def rule_count(self, policy: Any) -> int:
        return int(policy.rule_count)

    def get_object(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        if policy := super().get_object(request, *args, **options):
            # `used_by` gets no request, and must offer no link that would be refused.
            verbs = ("view", "change")
            policy.may_link = any(request.user.has_perm(f"workspaces.{v}_workspace") for v in verbs)
        return policy

    @admin.display
    def used_by(self, policy: Any) -> str:
        links = [
            (
                reverse("admin:workspaces_workspace_change", args=[workspace.pk]),
                workspace.name,
                ", ".join(key for key, name in workspace.egress.items() if name == policy.name),
            )
            for workspace in policies.users(policy.team_id, policy.name)
        ]
        form = '<a href="{0}">{1}</a> ({2})' if policy.may_link else "{1} ({2})"
        return format_html_join(", ", form, links) or "No workspace"

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_change_permission(request, obj) and not _needs_superuser(request, obj)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **options: Any
    ) -> HttpResponse:
        policy, form = context["original"], context["adminform"].form
        sent = request.POST or request.GET
        context["asked"] = asked = {
            "url": sent.get("url", ""),
            "method": sent.get("method") or "GET",
        }
        if form.is_trial and not context["errors"]:
            context |= _tested(actor_of(request, form.team.id), form.name, asked, form.policy)
        elif policy and request.GET.get("url") and not form.is_bound:
            context |= _tested(actor_of(request, policy.team_id), policy.name, asked)
        if policy:
            context["needs_superuser"] = _needs_superuser(request, policy)
            context["show_delete"] = not any(policies.users(policy.team_id, policy.name))
        return super().render_change_form(request, context, *args, **options)

    def values_of(self, obj: Policy) -> dict[str, Any]:
        return obj.described() | {"rules": list(map(str, obj.rules.all()))}

    def save_model(self, request: HttpRequest, obj: Policy, form: Any, change: bool) -> None:
        if change:
            policies.update(actor_of(request, obj.team_id), obj.name, **form.policy)
        else:
            policies.create(actor_of(request, obj.team_id), **form.policy)
            obj.pk = obj.team.policies.get(name=obj.name).pk
        if added := [str(Rule(**rule)) for rule in form.pasted_rules]:
            self.message_user(
                request, f"Added: {'; '.join(added[:20])}{'; ...' * bool(added[20:])}"
            )

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        """The service has saved the rules and the secrets."""

    def construct_change_message(
        self, request: HttpRequest, form: Any, formsets: Any, add: bool = False
    ) -> Any:
        """Django cannot describe the rules, since it has not saved them."""
        return super().construct_change_message(request, form, [], add)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        in_use = [f"Workspace: {w}" for p in objs for w in policies.users(p.team_id, p.name)]
        return [str(policy) for policy in objs], {"policies": len(objs)}, set(), in_use

    def delete_model(self, request: HttpRequest, obj: Policy) -> None:
        policies.delete(actor_of(request, obj.team_id), obj.name)


@admin.register(Secret)
class SecretAdmin(_TeamOwnedAdmin):
    form = forms.SecretForm
    list_display = ("name", "team", "sent_to", "header", "updated_at")
    list_filter = ("team",)
    search_fields = ("name",)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        may_edit = obj is None or self.has_change_permission(request, obj)
        middle = ("value",) * may_edit + ("hosts", "header", "format", "env")
        return ("team", "name", *middle, *(("used_by",) if obj else ()))

    @admin.display
    def sent_to(self, secret: Secret) -> str:
        return ", ".join(secret.hosts)

    @admin.display
    def used_by(self, secret: Secret) -> str:
        return ", ".join(policy.name for policy in secret.policies.all()) or "No policy"

    @method_decorator(sensitive_post_parameters("value"))
    def changeform_view(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        return super().changeform_view(request, *args, **options)

    def values_of(self, obj: Secret) -> dict[str, Any]:
        return obj.described()

    def construct_change_message(
        self, request: HttpRequest, form: Any, formsets: Any, add: bool = False
    ) -> Any:
        message = super().construct_change_message(request, form, formsets, add)
        if add or "value" not in form.secret:
            return message
        return f"Replaced the value. {message.removesuffix(edit_admin.NOTHING)}".strip()

    def save_model(self, request: HttpRequest, obj: Secret, form: Any, change: bool) -> None:
        if change:
            secrets.update(actor_of(request, obj.team_id), obj.name, **form.secret)
        else:
            obj.pk = secrets.create(actor_of(request, obj.team_id), **form.secret).pk

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        listed = [f"{secret} (used by: {self.used_by(secret)})" for secret in objs]
        return listed, {"secrets": len(objs)}, set(), []

    def delete_model(self, request: HttpRequest, obj: Secret) -> None:
        secrets.delete(actor_of(request, obj.team_id), obj.name)
