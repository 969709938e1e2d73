"""Fields and error handling that the pages' forms share."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, cast

from django import forms
from django.utils import timezone

from primitives.errors import DeskhandError
from workspaces.api.errors import STATUSES
from workspaces.models import validate_name

VERBATIM = {"spellcheck": "false", "autocapitalize": "off", "autocomplete": "off"}
_LIFETIMES = {"an hour": 1, "a day": 24, "a week": 7 * 24, "30 days": 30 * 24, "a year": 365 * 24}


@contextmanager
def show_errors_in(form: forms.BaseForm) -> Iterator[None]:
    """A service's refusal becomes the form's error, so that nothing typed is lost."""
    try:
        yield
    except DeskhandError as error:
        form.add_error(None, error.message)
        vars(form)["status"] = STATUSES.get(error.code, 500)


def name_field(**options: Any) -> forms.CharField:
    widget = forms.TextInput(VERBATIM | {"autofocus": options.pop("autofocus", True)})
    return forms.CharField(validators=[validate_name], widget=widget, **options)


def revision_field() -> forms.IntegerField:
    hint = "Empty: the newest."
    return forms.IntegerField(min_value=0, max_value=2**62, required=False, help_text=hint)


def textarea(rows: int, placeholder: str = "") -> forms.Textarea:
    return forms.Textarea(VERBATIM | {"rows": rows, "class": "mono", "placeholder": placeholder})


def set_choices(form: forms.BaseForm, name: str, choices: list[tuple[str, str]]) -> None:
    cast(forms.ChoiceField, form.fields[name]).choices = choices


class Lifetime(forms.ChoiceField):
    """Cleans to the time at which something expires, or to None for never."""

    KEEP = "keep"

    def __init__(self, current: datetime | None = None, **options: Any) -> None:
        choices = [("", "Never"), *((str(n), f"In {name}") for name, n in _LIFETIMES.items())]
        kept = [(self.KEEP, f"On {current:%Y-%m-%d at %H:%M} UTC")] if current else []
        super().__init__(choices=kept + choices, required=False, **options)
        self._current = current

    def clean(self, value: Any) -> datetime | None:
        if (hours := super().clean(value)) == self.KEEP:
            return self._current
        return timezone.now() + timedelta(hours=int(hours)) if hours else None


def with_line_feeds(typed: str) -> str:
    """A browser sends CRLF for every line end in a text area."""
    return typed.replace("\r\n", "\n")
