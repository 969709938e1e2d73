"""Django's own admins for users and groups, with their edits in the audit log."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.models import Group, User
from django.http import HttpRequest

from operations.admin_site import record
from workspaces.forms import EditModelForm
from workspaces.signed_in import EditAdmin, SavesPasswordAlone


class Audited(EditAdmin):
    """Django calls these methods inside the edit's transaction. `message` names fields only."""

    def _record(self, request: HttpRequest, verb: str, obj: Any, **detail: Any) -> None:
        record(request, f"{self.opts.model_name}.{verb}", str(obj), **detail)

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        self._record(request, "create", obj)
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        self._record(request, "update", obj, changes=message)
        return super().log_change(request, obj, message)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for obj in queryset:
            self._record(request, "delete", obj)
        return super().log_deletions(request, queryset)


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


@admin.register(Group)
class GroupAdmin(Audited, auth_admin.GroupAdmin):
    pass
