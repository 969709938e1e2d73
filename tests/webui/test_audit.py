import csv
import io
import json
import random
from collections import Counter
from datetime import datetime, timedelta

import pytest
from django.db import connection
from django.db.models import Sum
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from audit import chain
from audit.filters import READS, Filter
from audit.models import Event
from tests.webui.world import Page
from webui.models import Tally
from webui.review import search, tallies
from workspaces.services import events

NOW = timezone.now()
VALUES = {
    "workspace": ["a", "b", "c"],
    "actor": ["token:x#1", "token:x#2", "user:y"],
    "action": ["file.read", "file.write", "exec.start"],
    "outcome": ["allowed", "allowed", "denied"],
    "execution": ["", "e1", "e2"],
    "target": ["/one", "/Two", "/three"],
}
ASKED = VALUES | {
    "actor": ["x", "token:x#1", "user:y", "nobody"],
    "action": ["file", "file.write", "exec"],
    "text": ["two", "née", "absent"],
    "review": ["flagged"],
    "hide_reads": [True],
    "since": [NOW - timedelta(hours=hours) for hours in (0.5, 30, 900)],
    "until": [NOW - timedelta(hours=hours) for hours in (0.2, 10, 500)],
}
del ASKED["target"]


@pytest.fixture
def log(world):
    """Times are not in the order of the chain, as after a recovery."""
    dice = random.Random(1)
    for number in range(400):
        fields = {name: dice.choice(values) for name, values in VALUES.items()}
        time = NOW - timedelta(hours=dice.expovariate(0.02) ** 1.4 / 9)
        detail = {"note": "née"} if number % 50 == 0 else {}
        event = chain.record(world.team.id, time=time, detail=detail, **fields)
        if number % 30 == 0:
            events.review(world.actor, event.seq, "flagged", "")
    return world


def matches(event, asked):
    tests = {
        "actor": lambda name: event.actor == name or event.actor.startswith(f"token:{name}#"),
        "action": lambda name: f"{event.action}.".startswith(f"{name}."),
        "text": lambda text: text in f"{event.target}{json.loads(event.detail)}".lower(),
        "review": lambda _: event.reviews.exists(),
        "hide_reads": lambda _: event.action not in READS or event.outcome != "allowed",
        "since": lambda time: event.time >= time,
        "until": lambda time: event.time <= time,
    }
    return all(
        tests[name](value) if name in tests else getattr(event, name) == value
        for name, value in asked.items()
        if value
    )


@pytest.mark.parametrize("batch", [2000, 1])
def test_paging_finds_exactly_what_matches_also_while_tallies_lag(log, monkeypatch, batch):
    monkeypatch.setattr(tallies, "_BATCH", batch)
    monkeypatch.setattr(search, "_FIRST_BATCH", 20)
    monkeypatch.setattr(search, "_LATER_BATCH", 150)
    dice, every = random.Random(2), list(Event.objects.filter(team_id=log.team.id).order_by("-seq"))
    for _ in range(50):
        names = dice.sample(sorted(ASKED), dice.randint(1, 3))
        asked = {name: dice.choice(ASKED[name]) for name in names}
        found = search.search(log.actor, Filter(**asked), None)
        seqs = [event.seq for event in found.events]
        while found.before:
            found = search.search(log.actor, Filter(**asked), found.before)
            seqs += [event.seq for event in found.events]
        older = [seq for seq in seqs if seq <= every[0].seq]
        assert older == [event.seq for event in every if matches(event, asked)], asked


@pytest.mark.parametrize("since", [None, *ASKED["since"]])
def test_each_bar_counts_the_events_of_its_time(log, since):
    bars = search.search(log.actor, Filter(workspace="a", since=since), None).chart.bars
    for bar in bars:
        rows = Event.objects.filter(workspace="a", time__gte=bar.start, time__lt=bar.end)
        outcomes = Counter(rows.values_list("outcome", flat=True))
        assert (bar.events, bar.denied) == (outcomes.total(), outcomes["denied"])
    assert sum(bar.denied for bar in bars) > 0


def test_the_periodic_jobs_count_everything_once_and_forget_only_fine_detail(log, monkeypatch):
    monkeypatch.setattr(tallies, "_BATCH", 150)
    for _ in range(2):
        tallies.catch_up_all()
    monkeypatch.setattr(tallies.time, "time", lambda: NOW.timestamp() + 20 * 86400)
    tallies.forget_old()
    sums = Tally.objects.filter(team_id=log.team.id).values_list("span").annotate(Sum("count"))

    total = Event.objects.filter(team_id=log.team.id).count()
    assert dict(sums) == {tallies.ALL_TIME: total, tallies.DAY: total}


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("asked", "index"),
    [
        ({"workspace": "a", "outcome": "allowed"}, "events_by_workspace"),
        ({"workspace": "a", "action": "audit.review"}, "events_by_action"),
        ({"actor": "test", "outcome": "allowed"}, "events_by_actor"),
        ({"workspace": "a", "execution": "e1"}, "events_by_execution"),
        ({"outcome": "allowed", "review": "flagged"}, "(team_id=? AND seq=?)"),
    ],
)
def test_the_rarest_field_chooses_the_index(log, asked, index):
    with CaptureQueriesContext(connection) as queries:
        search.search(log.actor, Filter(**asked), None)
    (sql,) = (query["sql"] for query in queries if query["sql"].endswith("LIMIT 51"))
    with connection.cursor() as cursor:
        plan = [row[-1] for row in cursor.execute(f"EXPLAIN QUERY PLAN {sql}").fetchall()]
    assert [step for step in plan if "audit_event " in step and index in step], plan


def test_a_review_is_an_event_and_the_latest_one_counts(world, editor):
    seq, url = world.denied().seq, f"{world.team_url}/audit"
    for verdict in ("flagged", "reviewed"):
        editor.post(f"{url}/{seq}/review", {"verdict": verdict, "note": f"is\r\n{verdict}"})

    def listed(verdict):
        return [one.seq for one in editor.get(url, {"review": verdict}).context["found"].events]

    assert (listed("flagged"), listed("reviewed")) == ([], [seq])
    last = world.events("audit.review")[-1]
    assert (last.actor, json.loads(last.detail)["note"]) == (f"user:{editor.user}", "is\nreviewed")


def test_an_export_is_filtered_and_safe_in_a_spreadsheet(world, editor):
    cells = ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", " =1", "a;=1", "a\n=1", "＝1", 'é,"b"-c']
    for cell in cells:
        chain.record(world.team.id, "odd", "x.y", target=cell)
    url = f"{world.team_url}/audit/export"
    as_csv, as_lines = (editor.get(f"{url}.{kind}?actor=odd") for kind in ("csv", "jsonl"))
    rows = csv.DictReader(io.StringIO(as_csv.getvalue().decode("utf-8-sig"), newline=""))

    assert [row["target"] for row in rows] == [
        *("'=1+1", "'+1", "'-1", "'@SUM(1)", "'\t'=1", "' =1", "a;'=1", "a\n'=1", "'＝1"),
        'é,"b"-c',
    ]
    assert [json.loads(line)["target"] for line in as_lines.getvalue().splitlines()] == cells
    assert len(world.events("audit.export")) == 2


def exported(client, page, kind="csv"):
    (link,) = (one for one in Page(page).values("a", "href") if f"/export.{kind}" in one)
    text = client.get(link).getvalue().decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_the_chart_and_the_hosts_count_exactly_what_the_list_holds(log):
    dice = random.Random(3)
    for number in range(60):
        detail, time = {"host": f"h{number % 5}", "port": 80}, NOW - timedelta(hours=number**2 / 3)
        fields = {name: dice.choice(VALUES[name]) for name in ("workspace", "actor", "execution")}
        chain.record(
            log.team.id,
            action="egress.request",
            outcome="denied",
            time=time,
            detail=detail,
            **fields,
        )
    for _ in range(80):
        names = dice.sample(sorted(ASKED), dice.randint(1, 3))
        asked = {name: dice.choice(ASKED[name]) for name in names}
        found = search.search(log.actor, Filter(**asked), None)
        every = [one for one in Event.objects.filter(team_id=log.team.id) if matches(one, asked)]
        charted = [one for one in every if one.time >= found.chart.bars[0].start]
        hosts = Counter(f"{one.details['host']}:80" for one in charted if "host" in one.details)

        assert found.chart.earlier == len(every) - len(charted), asked
        assert {one.host: one.denied for one in found.hosts} == hosts, asked
        for bar in found.chart.bars:
            outcomes = Counter(one.outcome for one in every if bar.start <= one.time < bar.end)
            assert (bar.events, bar.denied) == (outcomes.total(), outcomes["denied"]), asked


def test_the_chart_says_what_it_leaves_out_and_can_count_that_too(world, editor, monkeypatch):
    monkeypatch.setattr(search, "_FIRST_BATCH", 5)
    for days in (400, 50, *[1] * 10):
        chain.record(world.team.id, "odd", "x.y", target="word", time=NOW - timedelta(days=days))
    chain.record(world.team.id, "odd", "x.y", time=NOW + timedelta(days=30))

    for query, marker, total in (("actor=odd", "since=20", 12), ("text=word", "chart=all", 12)):
        links = Page(editor.get(f"{world.team_url}/audit?{query}")).values("a", "href")
        (link,) = (one for one in links if marker in one and "until" not in one)
        assert editor.get(link).context["found"].chart.series[0]["total"] == total
    page = editor.get(f"{world.team_url}/audit?actor=odd&since=2d")
    assert len(page.context["found"].events) == 11
    assert "1 event dated in the future" in Page(page).text


@pytest.mark.parametrize(
    ("typed", "targets"),
    [
        ({"since": "2026-03-01", "until": "2026-03-01"}, "bcd"),
        ({"since": "1 Mar 2026 14:30", "until": "March 1, 2026 2:30 pm"}, "c"),
        ({"until": "28.02.2026"}, "a"),
        ({"since": "2026-03-01T15:30:20+01:00", "until": "Mar 2026"}, "cde"),
    ],
)
def test_a_period_means_the_same_in_the_list_the_chart_and_the_export(
    world, editor, typed, targets
):
    times = "02-28T23:59:59.9 03-01T00:00 03-01T14:30:20.5 03-01T23:59:59.9 03-02T00:00".split()
    for target, time in zip("abcde", times, strict=True):
        time = datetime.fromisoformat(f"2026-{time}Z")
        chain.record(world.team.id, "odd", "x.y", target=target, time=time)
    page = editor.get(f"{world.team_url}/audit", typed | {"actor": "odd"})
    found = page.context["found"]
    bars = [
        link for link in Page(page).values("a", "href") if "/audit?" in link and "until" in link
    ]
    clicked = [event for link in bars for event in editor.get(link).context["found"].events]

    assert "".join(event.target for event in reversed(found.events)) == targets
    assert found.chart.series[0]["total"] == len(targets)
    assert "".join(row["target"] for row in exported(editor, page)) == targets
    assert sorted(event.target for event in clicked) == list(targets)


def test_an_ambiguous_date_is_refused_and_stays_in_its_box(world, editor):
    page = editor.get(f"{world.team_url}/audit", {"until": "01/02/2026"})

    assert (page.status_code, "01/02/2026" in Page(page).values("input", "value")) == (400, True)
    assert "2 January (2026-01-02) or 1 February (2026-02-01)" in Page(page).text


def test_an_export_has_the_listed_events_with_their_reviews_and_not_itself(world, editor):
    seq, url = world.denied().seq, f"{world.team_url}/audit"
    editor.post(f"{url}/{seq}/review", {"verdict": "flagged", "note": "why?\r\n=1+1"})
    editor.post(f"{url}/{seq}/review", {"verdict": "reviewed"})
    page = editor.get(url, {"hide_reads": "on"})
    rows, name = exported(editor, page), f"user:{editor.user}"

    assert [int(row["seq"]) for row in rows] == [e.seq for e in page.context["found"].events][::-1]
    assert [(row["verdict"], row["reviewer"], row["notes"]) for row in rows if row["verdict"]] == [
        ("reviewed", name, f"{name}: why?\n'=1+1")
    ]
    assert [row["workspace"] for row in rows if row["action"] == "audit.review"] == ["w", "w"]


def test_an_event_links_only_to_an_execution_that_is_still_there(world, editor):
    url, link = f"{world.team_url}/audit/{world.denied().seq}", f"{world.url}/executions/e"

    assert link not in Page(editor.get(url)).values("a", "href")
    world.ran("e")
    assert link in Page(editor.get(url)).values("a", "href")
