"""Counts events by period and kind, so that a chart costs the same however many there are.

A periodic task and each audit page bring the counts up to date, so an operation pays nothing.
"""

import time
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Case, F, OuterRef, Subquery, TextField, Value, When
from django.db.models.functions import Coalesce

from audit.chain import storable
from audit.models import Event, Outcome, read_detail
from egress import hosts
from egress.gateway.records import ACTION as REQUEST
from webui.models import Count, Counted, DeniedHost, Tally
from workspaces.models import Team

ALL_TIME, MINUTE, HOUR, DAY = 0, 60, 3600, 86400
KEPT_SECONDS = {MINUTE: DAY, HOUR: 14 * DAY}  # The others are kept for good.

_BATCH = 2000
_Sums = dict[tuple[Any, ...], list[int]]


def catch_up(team_id: UUID) -> bool:
    """Counts one batch of events, and returns whether that was the last."""
    is_denial = When(action=REQUEST, outcome=Outcome.DENIED, then=F("detail"))
    events = Event.objects.annotate(
        denial=Case(is_denial, default=Value(""), output_field=TextField())
    )
    with transaction.atomic():
        Counted.objects.bulk_create([Counted(team_id=team_id)], ignore_conflicts=True)
        counted = Counted.objects.select_for_update().get(team_id=team_id)
        rows = events.filter(team_id=team_id, seq__gt=counted.seq).order_by("seq")[:_BATCH]
        found = rows.values_list("seq", "time", "workspace", "actor", "action", "outcome", "denial")
        tallies: _Sums = {}
        denials: _Sums = {}
        for seq, moment, workspace, actor, action, outcome, denial in found:
            host = _denied_host(denial)
            for period in _periods(int(moment.timestamp())):
                _count(tallies, (*period, workspace, actor, action, outcome), seq)
                if host:
                    _count(denials, (*period, workspace, actor, host), seq)
            counted.seq = seq
        _add(Tally, team_id, tallies)
        _add(DeniedHost, team_id, denials)
        counted.save(force_update=True)
    return len(found) < _BATCH


def _denied_host(denial: str) -> str:
    detail = read_detail(denial) if denial else {}
    host = storable(str(detail.get("host") or "")[:300])
    return host and hosts.join(host, detail.get("port"))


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
    for team_id in teams.filter(newest__gt=F("done")).values_list("id", flat=True):
        while not catch_up(team_id) and time.monotonic() < deadline:
            time.sleep(0.02)  # Other writers wait for the same lock.


def forget_old() -> None:
    for team_id in Counted.objects.values_list("team_id", flat=True):
        for span, kept in KEPT_SECONDS.items():
            for model in (Tally, DeniedHost):
                old = {"team_id": team_id, "span": span, "start__lt": time.time() - kept - span}
                model.objects.filter(**old).delete()
