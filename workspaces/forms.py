"""HTML forms that validate as the API does, and save only what their user changed."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from django import forms
from django.utils.html import format_html
from django.utils.safestring import SafeString

from workspaces.api.parsing import StrictFields
from workspaces.errors import error_messages
from workspaces.merging import merged


def checked_as(form: forms.BaseForm, fields: StrictFields) -> dict[str, Any]:
    """Returns the serializer's valid data, or else puts each error beside its field in the form."""
    if fields.is_valid():
        return dict(fields.validated_data)
    for name, detail in fields.errors.items():
        for text in error_messages(detail):
            form.add_error(name if name in form.fields else None, re.sub(r"^[0-9]+: ", "", text))
    return {}


class CheckedForm(forms.BaseForm):
    def check(self, cleaned: dict[str, Any]) -> None:
        """Checks the fields together, once each is valid by itself. It may update `cleaned`."""

    def clean(self) -> dict[str, Any] | None:
        super().clean()
        if not self.errors:
            self.check(self.cleaned_data)
        return self.cleaned_data


def _as_sent(value: Any) -> Any:
    """Spells a widget's value as a browser sends it back, but with plain line feeds."""
    if isinstance(value, list | tuple):
        return [_as_sent(part) for part in value]
    if isinstance(value, bool):
        return value
    return "" if value is None else re.sub("\r\n?", "\n", str(value))


class _TrackedField(forms.BoundField):
    """Beside its widget, a hidden input remembers what the page showed when it was opened."""

    form: "EditForm"

    @property
    def is_tracked(self) -> bool:
        is_editable = not (self.is_hidden or self.field.disabled)
        return is_editable and self.name in self.form.stored

    @property
    def is_multiple(self) -> bool:
        return isinstance(self.field, forms.MultipleChoiceField | forms.ModelMultipleChoiceField)

    def _normalized(self, value: Any) -> Any:
        return sorted(_as_sent(value or [])) if self.is_multiple else _as_sent(value)

    @cached_property
    def stored(self) -> Any:
        value, widget = self.field.prepare_value(self.initial), self.field.widget
        if isinstance(widget, forms.MultiWidget):
            parts = zip(widget.widgets, widget.decompress(value) or (), strict=True)
            value = [part.format_value(one) for part, one in parts]
        return self._normalized(value)

    @cached_property
    def shown(self) -> Any:
        """Returns what the page showed, or what is stored if a script sent no hidden input."""
        with suppress(KeyError, ValueError, RecursionError):
            shown = _as_sent(json.loads(self.form.data[self.html_initial_name]))
            if type(shown) is type(self.stored):
                return shown
        return self.stored

    @property
    def is_edited(self) -> bool:
        return bool(self._normalized(self.data) != self.shown)

    def merged(self, cleaned: Any) -> Any:
        if self.is_multiple:
            return self.field.clean(merged(self.shown, self._normalized(self.data), self.stored))
        if isinstance(cleaned, dict | list):
            base, stored = map(self.field.to_python, (self.shown, self.stored))
            return merged(base, cleaned, stored)
        return cleaned

    def __str__(self) -> SafeString:
        if not self.is_tracked:
            return super().__str__()
        hidden = forms.HiddenInput().render(self.html_initial_name, json.dumps(self.shown))
        return format_html("{}{}", self.as_widget(), hidden)


class EditForm(CheckedForm):
    """Every form that edits stored values, given as `initial`, derives from this class.

    A page may have been open for hours, so a save is a three-way merge, which no view then has to
    remember. After `clean`, each field, mapping entry or list item that the user left alone holds
    what is stored now. `changed_data` names only what they changed.
    """

    bound_field_class = _TrackedField

    @property
    def stored(self) -> Mapping[str, Any]:
        return self.initial

    def _tracked(self) -> dict[str, _TrackedField]:
        return {one.name: one for one in self if isinstance(one, _TrackedField) and one.is_tracked}

    @cached_property
    def changed_data(self) -> list[str]:
        tracked, differing = self._tracked(), super().changed_data
        return [
            n for n in self.fields if (tracked[n].is_edited if n in tracked else n in differing)
        ]

    def clean(self) -> dict[str, Any] | None:
        for name, field in self._tracked().items():
            if not field.is_edited:
                self.errors.pop(name, None)  # The stored choice may no longer be on offer.
                self.cleaned_data[name] = self.stored[name]
            elif name in self.cleaned_data:
                try:
                    self.cleaned_data[name] = field.merged(self.cleaned_data[name])
                except forms.ValidationError as error:
                    self.add_error(name, error)
        return super().clean()


class EditModelForm(EditForm, forms.ModelForm[Any]):
    @property
    def _is_gone(self) -> bool:
        """Says whether this is an inline whose row was deleted after the page was opened."""
        has_key = "id" in self.fields and self["id"].is_hidden and bool(self["id"].data)
        return has_key and self.instance._state.adding

    @property
    def stored(self) -> Mapping[str, Any]:
        if self._is_gone:
            return dict.fromkeys(self.base_fields)
        return {} if self.instance._state.adding else self.initial

    def has_changed(self) -> bool:
        return not self._is_gone and super().has_changed()

    def full_clean(self) -> None:
        self.empty_permitted |= self._is_gone  # It stays deleted, so nothing is checked.
        super().full_clean()
        if self._is_gone and any(field.is_edited for field in self._tracked().values()):
            self.add_error(None, "This row was deleted after you opened the page.")
