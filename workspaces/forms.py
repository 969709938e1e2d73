"""HTML forms that are checked as the API checks its bodies."""

import re
from typing import Any

from django import forms

from workspaces.api.errors import sentences
from workspaces.api.parsing import StrictFields


def checked_as(form: forms.BaseForm, fields: StrictFields) -> dict[str, Any]:
    """Puts each complaint beside its field."""
    if fields.is_valid():
        return dict(fields.validated_data)
    for name, detail in fields.errors.items():
        for text in sentences(detail):
            form.add_error(name if name in form.fields else None, re.sub(r"^[0-9]+: ", "", text))
    return {}
