"""Django's own admins for users and groups, with their edits in the audit log."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import construct_change_message
from django.contrib.auth import admin as auth_admin
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.models import Group, Permission, User
from django.db.models import Manager
from django.forms import model_to_dict
from django.http import HttpRequest

from audit import chain
from operations.admin_site import record
from workspaces import edit_admin
from workspaces.edit_admin import EditAdmin, Values
from workspaces.forms import EditModelForm
from workspaces.services import members
from workspaces.signed_in import SavesPasswordAlone, actor_name, actor_of


class Audited(EditAdmin):
    """Django calls these methods inside the edit's transaction."""

    def _record(self, request: HttpRequest, verb: str, obj: Any, **detail: Any) -> None:
        record(request, f"{self.opts.model_name}.{verb}", str(obj), **detail)

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        self._record(request, "create", obj, after=self.values_of(obj))
        return super().log_addition(request, obj, message)

    def construct_change_message(
        self, request: HttpRequest, form: Any, formsets: Any, add: bool = False
    ) -> Any:
        """Writes the event too, since only here is the form known. `changes` names its fields."""
        if not add:
            obj = getattr(form, "instance", None) or form.user
            detail = {"changes": construct_change_message(form, formsets, add)}
            if before := vars(request).get("before"):
                values = edit_admin.differences(before, self.stored_values(obj))
                self._record(request, "update", obj, **detail, **values)
                self.after_change(request, obj, **values)
            else:  # The password has a form of its own.
                self._record(request, "update", obj, **detail)
        return super().construct_change_message(request, form, formsets, add)

    def after_change(self, request: HttpRequest, obj: Any, before: Values, after: Values) -> None:
        """Takes the values that differ."""

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for obj in queryset:
            self._record(request, "delete", obj, before=self.values_of(obj))
        return super().log_deletions(request, queryset)


def _permissions(rows: Manager[Permission]) -> list[str]:
    names = rows.values_list("content_type__app_label", "codename")
    return sorted(f"{app}.{name}" for app, name in names)


admin.site.unregister([User, Group])


class UserForm(EditModelForm, auth_forms.UserChangeForm[User]):
    class Meta:
        field_classes = {"username": auth_forms.UsernameField}


class PasswordForm(SavesPasswordAlone, auth_forms.AdminPasswordChangeForm):  # type: ignore[type-arg]
    pass


@admin.register(User)
class UserAdmin(Audited, auth_admin.UserAdmin[Any]):
    form = UserForm
    change_password_form = PasswordForm

    def has_add_permission(self, request: HttpRequest) -> bool:
        """Django refuses the page to whoever cannot change users too, yet would link to it."""
        return super().has_add_permission(request) and self.has_change_permission(request)

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        """Beside the password is a button to reset it, which a reader would be refused."""
        fieldsets = super().get_fieldsets(request, obj)
        if obj is None or self.has_change_permission(request, obj):
            return fieldsets
        return [(None, {"fields": ("username",)}), *fieldsets[1:]]

    def values_of(self, obj: User) -> dict[str, Any]:
        names = "username first_name last_name email is_active is_staff is_superuser".split()
        times = {name: getattr(obj, name) for name in ("last_login", "date_joined")}
        return {
            **model_to_dict(obj, names),
            **{name: time and time.isoformat(timespec="seconds") for name, time in times.items()},
            "groups": sorted(obj.groups.values_list("name", flat=True)),
            "permissions": _permissions(obj.user_permissions),
        }

    def after_change(self, request: HttpRequest, obj: User, before: Values, after: Values) -> None:
        """A team cannot read the installation's log, so it is told what changes its members."""
        told = [name for name in ("username", "is_active") if name in after]
        account = {name: {"before": before[name], "after": after[name]} for name in told}
        for member in obj.memberships.all() if told else ():
            detail = {"before": member.role, "after": member.role, "account": account}
            actor, action = actor_name(request), members.UPDATE.name
            chain.record(member.team_id, actor, action, target=obj.username, detail=detail)

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        for member in obj.memberships.all():  # The cascade would leave no event in their teams.
            members.remove(actor_of(request, member.team_id), member.pk)
        super().delete_model(request, obj)


@admin.register(Group)
class GroupAdmin(Audited, auth_admin.GroupAdmin):
    def values_of(self, obj: Group) -> dict[str, Any]:
        users = sorted(obj.user_set.values_list("username", flat=True))
        return {"name": obj.name, "permissions": _permissions(obj.permissions), "users": users}
