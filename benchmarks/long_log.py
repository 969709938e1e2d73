"""Writes a month of plausible, properly chained events for one team: `python -m ... TEAM COUNT`.

One at a time through the API, a million would take hours.
"""

import json
import random
import sys
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

import django

WORKSPACES = 50
RARE = 60  # This many events of one kind are spread over the whole month, however long the log.
_ACTIONS = {
    "file.read": 30,
    "file.write": 12,
    "file.list": 8,
    "file.grep": 4,
    "file.stat": 6,
    "exec.start": 10,
    "exec.finish": 10,
    "exec.commit": 5,
    "exec.read": 3,
    "egress.request": 12,
}


def _fields(number: int, count: int, rng: random.Random) -> dict[str, Any]:
    index = min(int(rng.expovariate(0.08)), WORKSPACES - 1)
    fields: dict[str, Any] = {"workspace": f"w{index}", "actor": f"token:agent{index}#{index}"}
    if number % (count // RARE) == 0:
        return fields | {"actor": "user:rare", "action": "snapshot.delete", "target": "needle"}
    (action,) = rng.choices(list(_ACTIONS), list(_ACTIONS.values()))
    fields |= {"action": action, "target": f"/workspace/src/module{rng.randrange(5000)}.py"}
    if not action.startswith("file."):
        fields["execution"] = f"{number // 7:032x}"
    if action == "egress.request":
        host = f"host{int(rng.expovariate(0.2))}.example.com"
        fields["target"] = f"{host}:443"
        fields["outcome"] = "denied" if rng.random() < 0.2 else "allowed"
        fields["detail"] = json.dumps({"backend": "container", "host": host, "port": 443})
    return fields


def fill(team_name: str, count: int) -> None:
    from django.db import transaction
    from django.utils import timezone

    from audit import checkpoints, signing
    from audit.models import Event
    from webui.review import tallies
    from workspaces.models import Team

    team, rng, key_id = Team.objects.create(name=team_name), random.Random(1), signing.key_id()
    checkpoints.begin(team.id)
    began, step = timezone.now() - timedelta(days=30), timedelta(days=30) / count

    def events() -> Iterator[Event]:
        previous = signing.GENESIS
        for seq in range(1, count + 1):
            fields = {"outcome": "allowed", "detail": "{}"} | _fields(seq, count, rng)
            event = Event(
                team_id=team.id, seq=seq, time=began + seq * step, key_id=key_id, **fields
            )
            event.prev_hash = previous
            event.hash = previous = signing.hash_event(event)
            yield event

    made = events()
    while batch := list(islice(made, 10_000)):
        with transaction.atomic():
            Event.objects.bulk_create(batch)
    while not tallies.catch_up(team.id):  # The server does this while a log grows.
        pass


if __name__ == "__main__":
    django.setup()
    fill(sys.argv[1], int(sys.argv[2]))
