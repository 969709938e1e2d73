"""How a person who has signed in reaches the services from a page or a form."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from uuid import UUID

from django import forms
from django.contrib import admin
from django.db import connection
from django.http import HttpRequest

from primitives.errors import DeskhandError
from workspaces.access import Actor
from workspaces.forms import EditModelForm
from workspaces.models import Scope


def actor_name(request: HttpRequest) -> str:
    return f"user:{request.user.get_username()}"


def actor_of(request: HttpRequest, team_id: UUID) -> Actor:
    """The admin checks its own model permissions. What reaches the host is for superusers."""
    withheld = () if getattr(request.user, "is_superuser", False) else (Scope.OPERATOR,)
    return Actor(actor_name(request), team_id, frozenset(Scope.values) - {*withheld})


@contextmanager
def as_form_error() -> Iterator[None]:
    try:
        yield
    except DeskhandError as error:
        raise forms.ValidationError(error.message) from error


class EditAdmin(admin.ModelAdmin[Any]):
    """The base of every admin that edits rows. Its form is an `EditForm`, and has `request`."""

    form: Any = EditModelForm

    def get_object(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        """The row cannot change between this read, which the form merges with, and the save."""
        found = super().get_object(request, *args, **options)
        if found is None or request.method != "POST" or not connection.in_atomic_block:
            return found
        list(self.model._base_manager.select_for_update(no_key=True).filter(pk=found.pk))
        return super().get_object(request, *args, **options)

    def get_form(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        form: Any = super().get_form(request, *args, **options)  # A new class each time.
        form.request = request
        return form


class SavesPasswordAlone:
    """Django's forms write the whole row, as they read it before the slow hashing. That would
    enable again an account that was disabled meanwhile."""

    def save(self, commit: bool = True) -> Any:
        user = cast(Any, super()).save(commit=False)
        if commit:
            user.save(update_fields=["password"])
        return user
