import csv
import io
import json
import random
from collections import Counter
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import Sum
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from audit import chain, checkpoints
from audit.filters import READS, Filter
from audit.models import Event
from egress import loading
from egress.decision import Request, decide
from egress.services import policies
from tests.webui.world import Page
from webui.models import Tally
from webui.review import search, tallies
from workspaces.models import Workspace
from workspaces.services import events, workspaces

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


def test_the_chains_status_shows_a_fault(world, editor):
    url = f"{world.team_url}/audit"
    checkpoints.advance(world.team.id)
    assert "Chain signed at event 2" in Page(editor.get(url)).text
    with connection.cursor() as cursor:
        cursor.execute("DROP TRIGGER audit_event_no_update")
        cursor.execute("UPDATE audit_event SET detail = 'not JSON' WHERE seq = 1")
        assert "Event 1 was changed" in Page(editor.post(f"{url}/verify")).text
        assert "The chain has faults" in Page(editor.get(url)).text
        cursor.execute("UPDATE audit_event SET hash = '' WHERE seq = 2")
    assert "does not match its checkpoint" in Page(editor.get(url)).text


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


def allows(workspace, host, port=443):
    policy = loading.in_force(Workspace.objects.get(pk=workspace.pk), "shell")
    return decide(policy, Request(host, port)).is_allowed


def test_the_most_denied_host_leads_to_a_new_policy_and_then_to_a_rule_in_it(world, owner):
    workspaces.update(world.actor, world.workspace, egress={"default": "npm"})
    for host, port in [("rare.test", 8080), ("often.test", 443), ("often.test", 443)]:
        world.denied(host, port)
    page = Page(owner.get(f"{world.team_url}/audit"))
    often, rare = (link for link in page.values("a", "href") if link.endswith("/allow"))

    owner.post(often, {"policy": "npm"})
    assert [allows(world.workspace, h) for h in ("often.test", "registry.npmjs.org")] == [True] * 2
    assert owner.post(rare, {"policy": "npm"}).status_code == 409
    for _ in range(2):
        owner.post(rare, {"policy": "w-network"})
    assert [allows(world.workspace, "rare.test", port) for port in (8080, 443)] == [True, False]
    assert len(policies.read(world.actor, "w-network")["rules"]) == 2
    url = f"{world.team_url}/policies"
    assert "allow often.test" in Page(owner.get(url)).values("button", "value")
    owner.post(f"{url}/w-network/remove-rule", {"rule": "allow often.test"})
    assert not allows(world.workspace, "often.test")
    assert allows(world.workspace, "rare.test", 8080)


def test_a_draft_says_when_a_rule_alone_would_not_do(world, owner):
    page = Page(owner.get(f"{world.team_url}/audit/{world.denied('10.0.0.1').seq}/allow"))
    assert "a private address" in page.text


@pytest.mark.parametrize("host", ["*", "*.com", "a.test,b.test", "a.test b.test"])
def test_an_agent_cannot_word_its_own_rule(world, owner, host):
    url = f"{world.team_url}/audit/{world.denied(host).seq}/allow"
    assert owner.post(url, {"policy": "none"}).status_code == 400


def test_a_draft_cannot_touch_a_policy_that_reaches_inside(world, owner):
    policies.create(world.actor, "inner", allow_networks=["10.0.0.0/8"])
    workspaces.update(world.actor, world.workspace, egress={"default": "inner"})
    url = f"{world.team_url}/audit/{world.denied().seq}/allow"

    assert owner.post(url, {"policy": "inner"}).status_code == 403
    assert not allows(world.workspace, "a.test")
