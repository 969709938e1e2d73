"""How a person who has signed in reaches the services from a page or a form."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from uuid import UUID

from django import forms
from django.contrib import admin, messages
from django.db import connection
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from primitives.errors import DeskhandError
from workspaces import admin_history
from workspaces.access import Actor
from workspaces.forms import EditModelForm
from workspaces.models import Scope
from workspaces.services import members

TOKEN_MADE_ALREADY = (
    "This form has made its token already, and the secret is shown only once. If you did not "
    "copy it, revoke that token and make another."
)
_REMEMBERED_FORMS = 50


def actor_name(request: HttpRequest) -> str:
    return members.actor_name(request.user)


def actor_of(request: HttpRequest, team_id: UUID) -> Actor:
    """The admin checks its own permissions, so the only scope withheld is a superuser's."""
    withheld = () if getattr(request.user, "is_superuser", False) else (Scope.OPERATOR,)
    return Actor(actor_name(request), team_id, frozenset(Scope.values) - {*withheld})


@contextmanager
def as_form_error() -> Iterator[None]:
    try:
        yield
    except DeskhandError as error:
        raise forms.ValidationError(error.message) from error


@contextmanager
def as_error_message(request: HttpRequest, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except DeskhandError as error:
        messages.error(request, prefix + error.message)


@contextmanager
def only_once(request: HttpRequest, refusal: str) -> Iterator[None]:
    """Refuses a form that has been through the block before, as when its answer is loaded again.

    Each showing of a form has a CSRF token of its own, which tells a new form from a repeat.
    """
    token = request.POST.get("csrfmiddlewaretoken", "")
    key = hashlib.sha256(repr(sorted(request.POST.lists())).encode()).hexdigest()[:16]
    sent = request.session.get("sent_forms", [])
    if token and key in sent:
        raise DeskhandError("EEXIST", refusal)
    yield
    request.session["sent_forms"] = [*sent, key][-_REMEMBERED_FORMS:]


class EditAdmin(admin.ModelAdmin[Any]):
    """Every admin that edits rows derives from this. Its form is an `EditForm` with `request`."""

    form: Any = EditModelForm

    def get_object(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        """Locks the row, so it cannot change between the form's merge and the save."""
        found = super().get_object(request, *args, **options)
        if found is None or request.method != "POST" or not connection.in_atomic_block:
            return found
        list(self.model._base_manager.select_for_update(no_key=True).filter(pk=found.pk))
        return super().get_object(request, *args, **options)

    def get_form(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        # Django makes a new class each time.
        form: Any = super().get_form(request, *args, **options)
        form.request = request
        if refusal := vars(request).get("refusal"):
            form.clean = lambda self: self.add_error(None, refusal)
        return form

    def changeform_view(self, request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
        """A service's refusal becomes the form's error, so that nothing typed is lost."""
        try:
            return super().changeform_view(request, *args, **options)
        except DeskhandError as error:
            if request.method != "POST":
                raise
            vars(request)["refusal"] = error.message
        return super().changeform_view(request, *args, **options)

    def values_of(self, obj: Any) -> dict[str, Any]:
        """Returns the stored values that History may show. Without any, it names the fields."""
        return {}

    def save_form(self, request: HttpRequest, form: Any, change: bool) -> Any:
        if change:
            vars(request)["before"] = self.stored_values(form.instance)
        return super().save_form(request, form, change)

    def stored_values(self, obj: Any) -> dict[str, Any]:
        return self.values_of(self.model._base_manager.get(pk=obj.pk))

    def construct_change_message(
        self, request: HttpRequest, form: Any, formsets: Any, add: bool = False
    ) -> Any:
        if before := vars(request).get("before"):
            return admin_history.message(before, self.stored_values(form.instance))
        return super().construct_change_message(request, form, formsets, add)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        """Deletes row by row, because Django's bulk deletion would bypass the services."""
        for row in queryset:
            self.delete_model(request, row)


class SavesPasswordAlone:
    """Saves only the password. Django's forms write the whole row as they read it before the slow
    hashing, which would enable again an account that was disabled meanwhile."""

    def save(self, commit: bool = True) -> Any:
        user = cast(Any, super()).save(commit=False)
        if commit:
            user.save(update_fields=["password"])
        return user
