"""Whatever was done to the log, the reviewer gets to the place, and the log goes on working."""

import csv
import io
import json

import pytest
from django.db import connection

from audit import chain, checkpoints, signing
from audit.models import Event
from deskhand import records
from tests.audit.tampering import tamper
from tests.webui.world import Page, World
from webui.review import tallies
from workspaces.services import tokens

COPIED = 'team_id, "time", action, outcome, workspace, target, execution, prev_hash, key_id, hash'


def edit(change, seq=5):
    return f"UPDATE audit_event SET {change} WHERE seq = {seq}"


def forge(seq, detail="{}", like=5):
    return (
        f"INSERT INTO audit_event (seq, actor, detail, {COPIED}) "
        f"SELECT {seq}, 'forger', '{detail}', {COPIED} FROM audit_event WHERE seq = {like}"
    )


def only(vendor, *case):
    return [case] * (connection.vendor == vendor)


# The log has 8 events. Each case has statements, and an event that the reviewer must be led to.
CASES = [
    *(
        ([edit(change)], 5)
        for change in (
            "actor = 'other'",
            "outcome = 'odd', action = ''",
            "key_id = 'other'",
            "time = '2001-01-01 00:00:00'",
            "time = '2999-01-01 00:00:00'",
            "time = '0001-01-01 00:00:00'",
            "detail = 'not JSON'",
            "detail = '[1]'",
            """detail = '{"a": NaN, "b": 1e999}'""",
            """detail = '{"host": ["x"], "port": {}, "of_execution": [1]}'""",
            """detail = '{"host": "a.test", "port": "\\u0000\\ud800"}'""",
            f"detail = '{'[' * 5000}'",
            f"revision = {2**63 - 1}",
        )
    ),
    ([edit("hash = ''", 8)], 8),
    (["DELETE FROM audit_event WHERE seq = 5"], 6),
    (["DELETE FROM audit_event WHERE seq > 4"], 8),
    ([edit("seq = 99"), edit("seq = 5", 6), edit("seq = 6", 99)], 5),
    ([forge(9)], 9),
    ([forge(10**12)], 10**12),
    ([forge(10**15 - 1)], 10**15 - 1),
    ([edit(f"seq = {2**63 - 1}")], 6),
    ([edit("seq = 0")], 6),
    *only("postgresql", [edit("time = 'infinity'")], 5),
    *(
        case
        for change in (
            "time = 'x'",
            "time = 5",
            "time = '2026-02-30 00:00:00'",
            "time = '2026-03-01 24:00:00'",
            "time = replace(time, ' ', 'T')",
            "workspace_id = 'x'",
            "workspace_id = upper(workspace_id)",
            "actor = CAST(actor AS BLOB)",
            "actor = CAST(x'ff' AS TEXT), detail = CAST(x'ff' AS TEXT)",
            "revision = 'x'",
        )
        for case in only("sqlite", [edit(change)], 5)
    ),
    *only("sqlite", [edit("time = 'x', workspace_id = 'x', hash = x'ff'", 8)], 8),
    *only("sqlite", [edit("seq = 'x'")], 6),
    *only("sqlite", [edit("seq = 5.5")], 6),
]


def fill(world, client):
    """Makes 8 events, which are counted and signed."""
    for _ in range(4):
        world.denied()
    client.get(f"{world.team_url}/audit")
    tallies.catch_up(world.team.id)
    checkpoints.advance(world.team.id)
    assert checkpoints.tail(world.team.id).seq == 8


def badge_link(client, world):
    page = Page(client.get(f"{world.team_url}/audit"))
    return [
        one["href"] for tag, one in page.elements if tag == "a" and "badge" in one.get("class", "")
    ]


@pytest.mark.parametrize(("statements", "seq"), CASES, ids=lambda value: str(value)[:70])
def test_the_warning_leads_to_the_event_and_the_log_goes_on(world, owner, statements, seq):
    url = f"{world.team_url}/audit"
    fill(world, owner)
    tamper(*statements)
    for _ in range(5):
        new = world.denied("new.test")
    found = owner.get(url, {"action": "egress", "since": "1h"}).context["found"]
    assert found.events[0] == new
    assert ("new.test:443", 5, new.seq) in found.hosts

    owner.post(f"{url}/verify")
    (warning,) = badge_link(owner, world)
    assert f"{url}/{seq}" in Page(owner.get(warning)).values("a", "href")
    assert "See the whole chain" in Page(owner.get(f"{url}/{seq}")).text
    assert owner.get(f"{url}/{seq}/allow").status_code < 500
    for asked in ({}, {"since": "1h"}, {"until": "now"}, {"actor": "other"}, {"text": "a.test"}):
        asked["hide_reads"] = "on"
        found = owner.get(url, asked).context["found"]
        table = owner.get(f"{url}/export.csv", asked).getvalue().decode("utf-8-sig")
        listed = [event.seq for event in reversed(found.events)]
        assert [int(row["seq"]) for row in csv.DictReader(io.StringIO(table))] == listed, asked
        assert found.chart.total == len(listed), asked
    for line in owner.get(f"{url}/export.jsonl").getvalue().splitlines():
        assert records.Event(json.loads(line, parse_constant=pytest.fail)).time.year >= 1970


def test_an_altered_event_is_marked_before_any_check(world, owner):
    fill(world, owner)
    assert "Chain signed at event 8" in Page(owner.get(f"{world.team_url}/audit")).text
    tamper(edit("target = 'harmless.test:443'"))

    assert badge_link(owner, world) == [f"{world.team_url}/audit/5"]
    assert "Event 5 was changed." in Page(owner.get(f"{world.team_url}/audit/5")).text


def test_a_cut_leads_to_a_page_that_offers_the_check(world, owner):
    fill(world, owner)
    tamper("DELETE FROM audit_event WHERE seq > 4")
    (warning,) = badge_link(owner, world)

    assert "Verify it to find out where" in Page(owner.get(warning)).text


def test_a_forged_check_does_not_clear_the_warning(world, owner):
    fill(world, owner)
    tamper("DELETE FROM audit_event WHERE seq = 5")
    owner.post(f"{world.team_url}/audit/verify")
    tamper(edit("""detail = '{"ok": true, "events": 8}'""", 9))

    assert "the record of the last check" in Page(owner.get(badge_link(owner, world)[0])).text


def test_showing_a_check_again_makes_no_new_one(world, owner):
    checkpoints.advance(world.team.id)
    shown = owner.post(f"{world.team_url}/audit/verify")["Location"]

    assert ["The chain was whole" in Page(owner.get(shown)).text for _ in range(2)] == [True] * 2
    assert len(world.events("audit.verify")) == 1


def test_the_admin_still_lists_the_log(world, owner, admin_client):
    fill(world, owner)
    tamper(*(statements[0] for statements, seq in CASES if seq == 5 and len(statements) == 1))
    tamper(edit(f"seq = {2**63 - 1}"))
    row = Event.objects.get(seq=2**63 - 1)

    assert signing.flaw(row)
    for url in ("/admin/audit/event/", f"/admin/audit/event/{row.pk}/change/"):
        assert admin_client.get(url).status_code == 200


def test_the_api_leads_to_the_event_too(application):
    world = World()
    api = application.client(tokens.create(world.actor, "t", ["audit"])[1])
    for _ in range(25):
        chain.record(world.team.id, "someone", "x.y")
    mine = f" AND team_id = '{world.team.id.hex}'"
    tamper(edit("time = '0001-01-01 00:00:00', detail = '{\"a\": NaN}'") + mine)
    tamper(forge(2**63 - 1) + mine)
    report = api.get("/audit/verify").json()
    (event,) = api.get("/audit", params={"seq": 5}).json()["results"]

    assert (report["suspects"], report["faults"][0]) == ([5], "Event 5 was changed.")
    assert "'x.y' by 'forger', has a number that no event can have" in report["faults"][1]
    assert (event["time"], event["detail"]) == (
        "1970-01-01T00:00:00Z",
        {"unreadable": '{"a": NaN}'},
    )
    tamper("UPDATE audit_event SET target = 'x' WHERE seq BETWEEN 1 AND 25" + mine)
    assert api.get("/audit/verify").json()["faults"][20:] == ["Faults that are not listed: 6."]
