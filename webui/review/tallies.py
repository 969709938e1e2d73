"""Counts events by period and kind, so that a chart costs the same however many there are.

A periodic task and each audit page bring the counts up to date, so an operation pays nothing.
"""

import json
import time
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Case, F, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce

from audit import fields, numbering
from audit.chain import storable
from audit.models import Event, Outcome, read_detail
from egress import hosts
from egress.gateway.records import ACTION as REQUEST
from webui.models import Count, Counted, DeniedHost, Tally
from webui.review import checks
from workspaces.models import Team

ALL_TIME, MINUTE, HOUR, DAY = 0, 60, 3600, 86400
KEPT_SECONDS = {MINUTE: DAY, HOUR: 14 * DAY}  # The others are kept for good.
# It selects the detail of a denied request, and nothing of other events.
DENIAL = Case(
    When(action=REQUEST, outcome=Outcome.DENIED, then=F("detail")),
    default=Value(""),
    output_field=fields.TextField(),
)

_BATCH = 2000
_COLUMNS = ("seq", "hash", "time", "workspace", "actor", "action", "outcome", "denial")
_Sums = dict[tuple[Any, ...], list[int]]


def catch_up(team_id: UUID) -> bool:
    """Counts one batch of events, and returns whether that was the last."""
    with transaction.atomic():
        Counted.objects.bulk_create([Counted(team_id=team_id)], ignore_conflicts=True)
        counted = Counted.objects.select_for_update().get(team_id=team_id)
        log = numbering.events(team_id)
        _start_over_if_altered(counted, log)
        rows = log.filter(seq__gt=counted.seq).order_by("seq").annotate(denial=DENIAL)
        found = rows.values_list(*_COLUMNS)[:_BATCH]
        tallies: _Sums = {}
        denials: _Sums = {}
        for seq, digest, moment, workspace, actor, action, outcome, denial in found:
            host = denied_host(denial)
            for period in _periods(int(moment.timestamp())):
                _count(tallies, (*period, workspace, actor, action, outcome), seq)
                if host:
                    _count(denials, (*period, workspace, actor, host), seq)
            counted.seq, counted.hash = seq, digest
        _add(Tally, team_id, tallies)
        _add(DeniedHost, team_id, denials)
        counted.save(force_update=True)
    return len(found) < _BATCH


def _start_over_if_altered(counted: Counted, log: QuerySet[Event]) -> None:
    """After a cut, new events get numbers that were counted. After an edit, the counts would hide
    the event from a search for what it says now."""
    check = checks.latest(counted.team_id)
    faults = json.dumps([check.faults, check.unlisted]) if check and check.faults else ""
    last = log.filter(seq=counted.seq).values_list("hash", flat=True).first()
    is_cut = counted.seq and (last is None or counted.hash not in ("", last))
    if is_cut or faults != counted.faults:
        for model in (Tally, DeniedHost):
            model.objects.filter(team_id=counted.team_id).delete()
        counted.seq, counted.hash, counted.faults = 0, "", faults


def denied_host(denial: str) -> str:
    """Takes what `DENIAL` selects."""
    detail = read_detail(denial) if denial else {}
    host = str(detail.get("host") or "")[:300]
    return host and storable(hosts.join(host, detail.get("port"))[:320])


def _periods(second: int) -> Iterator[tuple[int, int]]:
    age = time.time() - second
    yield from ((ALL_TIME, 0), (DAY, second - second % DAY))
    yield from ((span, second - second % span) for span, kept in KEPT_SECONDS.items() if age < kept)


def _count(sums: _Sums, key: tuple[Any, ...], seq: int) -> None:
    found = sums.setdefault(key, [0, seq, seq])
    found[0], found[2] = found[0] + 1, seq


def _add(model: type[Count], team_id: UUID, sums: _Sums) -> None:
    """The ORM has no upsert that adds to what is there."""
    table, key = model._meta.db_table, ", ".join(f'"{name}"' for name in model.KEY)
    team = Counted._meta.pk.get_db_prep_save(team_id, connection)
    with connection.cursor() as cursor:
        cursor.executemany(
            f'INSERT INTO {table} ({key}, "count", first_seq, last_seq) '
            f"VALUES ({', '.join(['%s'] * (len(model.KEY) + 3))}) ON CONFLICT ({key}) DO UPDATE "
            f'SET "count" = {table}."count" + excluded."count", last_seq = excluded.last_seq',
            [(team, *kind, *values) for kind, values in sums.items()],
        )


def catch_up_all() -> None:
    done = Counted.objects.filter(team_id=OuterRef("id")).values("seq")
    newest = Event.objects.filter(team_id=OuterRef("id")).order_by("-seq").values("seq")[:1]
    teams = Team.objects.alias(done=Coalesce(Subquery(done), 0), newest=Subquery(newest))
    deadline = time.monotonic() + 4  # The next run goes on. A stopping worker waits for this one.
    for team_id in teams.filter(Q(newest__gt=F("done")) | Q(newest__lt=F("done"))).values_list(
        "id", flat=True
    ):
        while not catch_up(team_id) and time.monotonic() < deadline:
            time.sleep(0.02)  # Other writers wait for the same lock.


def forget_old() -> None:
    for team_id in Counted.objects.values_list("team_id", flat=True):
        for span, kept in KEPT_SECONDS.items():
            for model in (Tally, DeniedHost):
                old = {"team_id": team_id, "span": span, "start__lt": time.time() - kept - span}
                model.objects.filter(**old).delete()
