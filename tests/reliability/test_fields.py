"""What a schema fuzzer seldom reaches: each field of each JSON body, given each type."""

from collections import Counter

from django.urls import get_resolver
from rest_framework.exceptions import ValidationError

from primitives.errors import DeskhandError
from toolkit import catalog
from workspaces.api.parsing import StrictFields
from workspaces.models import Workspace

PLAIN = [None, True, -1, 2**70, 0.5, float("inf"), "", "*", "\0", "\ud800", "é" * 5000, [], {}]
VALUES = [*PLAIN, *([one] for one in PLAIN), *({"a": one} for one in PLAIN)]


def descendants(kind):
    return {found for child in kind.__subclasses__() for found in (child, *descendants(child))}


def outcome(fields, name, value):
    """Any other exception would be a 500."""
    try:
        fields.to_internal_value({name: value})
    except (ValidationError, DeskhandError):
        return "refused"
    return "taken"


def test_any_value_in_any_field_is_taken_or_refused(db):
    assert get_resolver().url_patterns  # Imports every route.
    bodies = descendants(StrictFields)
    assert {tool.arguments for tool in catalog.TOOLS} < bodies

    outcomes = Counter(
        outcome(fields, name, value)
        for fields in (body(context={"workspace": Workspace()}) for body in bodies)
        for name in fields.fields
        for value in VALUES
    )

    assert outcomes.keys() == {"taken", "refused"}
