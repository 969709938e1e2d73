"""How a person who has signed in reaches the services from a page or a form."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from workspaces.access import Actor
from workspaces.models import Scope
from workspaces.store import DeskhandError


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


class KnowsRequest(admin.ModelAdmin[Any]):
    """Its form has `request`."""

    def get_form(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        form: Any = super().get_form(request, *args, **options)  # A new class each time.
        form.request = request
        return form
