"""The base of every admin that edits rows.

Its History describes an edit with the values, where Django would name only the fields.
"""

from collections.abc import Mapping
from typing import Any

from django.contrib import admin
from django.db import connection
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from primitives.errors import DeskhandError
from workspaces.forms import EditModelForm

Values = Mapping[str, Any]

NOTHING = "No fields changed."
_LISTED = 20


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
            return history_message(before, self.stored_values(form.instance))
        return super().construct_change_message(request, form, formsets, add)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        """Deletes row by row, because Django's bulk deletion would bypass the services."""
        for row in queryset:
            self.delete_model(request, row)


def differences(before: Values, after: Values) -> dict[str, dict[str, Any]]:
    """Returns `before` and `after` for an event's detail, with only the fields that differ."""
    names = [name for name in after if before[name] != after[name]]
    return {"before": {n: before[n] for n in names}, "after": {n: after[n] for n in names}}


def history_message(before: Values, after: Values) -> str:
    """Returns the text for the History page."""
    sentences = []
    for name, new in differences(before, after)["after"].items():
        old, label = before[name], name.replace("_", " ")
        if not isinstance(new, list):
            sentences.append(f"Changed {label} from {_spelled(old)} to {_spelled(new)}.")
            continue
        if added := [item for item in new if item not in old]:
            sentences.append(f"Added to {label}: {_listed(added)}.")
        if removed := [item for item in old if item not in new]:
            sentences.append(f"Removed from {label}: {_listed(removed)}.")
    return " ".join(sentences) or NOTHING


def _spelled(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "empty" if value in (None, "") else f"“{value}”"


def _listed(items: list[Any]) -> str:
    more = f"; and {len(items) - _LISTED} more" * (len(items) > _LISTED)
    return "; ".join(map(str, items[:_LISTED])) + more
