"""How a person who has signed in reaches the services from a page or a form."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from uuid import UUID

from django import forms
from django.contrib import admin, messages
from django.db import connection
from django.db.models import QuerySet
from django.http import HttpRequest

from primitives.errors import DeskhandError
from workspaces.access import Actor
from workspaces.forms import EditModelForm
from workspaces.models import Scope


def actor_name(request: HttpRequest) -> str:
    return f"user:{request.user.get_username()}"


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
        return form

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
