"""What a schema fuzzer seldom reaches: each field of each JSON body, given each type."""

from contextlib import suppress

from django.urls import get_resolver
from rest_framework.exceptions import ValidationError

from primitives.errors import DeskhandError
from toolkit import catalog
from workspaces.api.parsing import StrictFields

PLAIN = [None, True, -1, 2**70, 0.5, float("inf"), "", "*", "\0", "\ud800", "é" * 5000, [], {}]
VALUES = [*PLAIN, *([one] for one in PLAIN), *({"a": one} for one in PLAIN)]


def descendants(kind):
    return {found for child in kind.__subclasses__() for found in (child, *descendants(child))}


def test_any_value_in_any_field_is_taken_or_refused(db):
    assert get_resolver().url_patterns  # Imports every route.
    bodies = descendants(StrictFields)
    assert {tool.arguments for tool in catalog.TOOLS} < bodies

    for body in bodies:
        for name in body().fields:
            for value in VALUES:
                with suppress(ValidationError, DeskhandError):
                    body().to_internal_value({name: value})
