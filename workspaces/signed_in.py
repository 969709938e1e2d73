"""How a person who has signed in reaches the services from a page or a form."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest

from primitives.errors import DeskhandError
from workspaces.access import Actor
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


class SavesPasswordAlone:
    """Saves only the password. Django's forms write the whole row as they read it before the slow
    hashing, which would enable again an account that was disabled meanwhile."""

    def save(self, commit: bool = True) -> Any:
        user = cast(Any, super()).save(commit=False)
        if commit:
            user.save(update_fields=["password"])
        return user
