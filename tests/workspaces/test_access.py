"""Each failure gets one event, however many gates and services it passes."""

from contextlib import suppress
from dataclasses import replace

import pytest
from django.db import transaction

from audit.models import Event
from primitives.errors import DeskhandError
from workspaces.access import Action, Actor, gate, operation
from workspaces.errors import Denied
from workspaces.services import teams

OUTER, INNER = Action("test.outer", ("read",)), Action("test.inner", ("write",))


@pytest.fixture
def actor(db):
    return Actor("tester", teams.default().id)


def events():
    found = Event.objects.filter(actor="tester").order_by("seq")
    return [(one.action, one.outcome, one.details.get("code")) for one in found]


def test_only_the_service_records_a_success(actor):
    with gate(actor, OUTER), operation(actor, OUTER):
        pass

    assert events() == [("test.outer", "allowed", None)]


def test_only_the_innermost_service_records_a_failure(actor):
    busy = pytest.raises(DeskhandError, match="busy")
    with busy, gate(actor, OUTER), operation(actor, OUTER), operation(actor, INNER):
        raise DeskhandError("EBUSY", "It is busy.")

    assert events() == [("test.inner", "error", "EBUSY")]


def test_a_denial_inside_the_gate_is_recorded_once(actor):
    reader = replace(actor, scopes=frozenset({"read"}))
    with pytest.raises(Denied), gate(reader, OUTER), operation(reader, INNER):
        pytest.fail("It ran without its scope.")

    assert events() == [("test.inner", "denied", "EACCES")]


def test_a_failure_that_was_handled_does_not_hide_the_next(actor):
    def view():
        with suppress(DeskhandError), operation(actor, INNER):
            raise DeskhandError("EBUSY", "It is busy.")
        raise ValueError("It quotes a secret.")

    with pytest.raises(DeskhandError, match="went wrong"), gate(actor, OUTER):
        view()

    assert events() == [("test.inner", "error", "EBUSY"), ("test.outer", "error", "EINTERNAL")]


def test_a_denial_outlasts_the_transaction_that_it_rolls_back(actor):
    with pytest.raises(Denied), operation(actor, INNER), transaction.atomic():
        raise Denied("EAUTH", "The token is revoked.")

    assert events() == [("test.inner", "denied", "EAUTH")]
