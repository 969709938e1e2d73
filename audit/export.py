"""Events as JSON and as CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import Any

from django.db.models import Prefetch, QuerySet

from audit.models import Event, Review
from audit.verification import in_order

CONTENT_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}
FIELDS = (
    "id time actor action workspace workspace_id target outcome execution revision detail "
    "seq prev_hash key_id hash"
).split()

# A formula may begin at a cell's start, or after what another locale takes for a separator.
_FORMULA = re.compile(
    r"""(?:\A|(?<=[;\t\r\n]))(?=[ "\xa0]*[=+\-@\uff1d\uff0b\uff0d\uff20])|\A(?=[\t\r\n])"""
)


def with_reviews(events: QuerySet[Event]) -> QuerySet[Event]:
    """Fetches what `described` needs."""
    return events.prefetch_related(Prefetch("reviews", Review.objects.order_by("id"), "verdicts"))


def _timestamp(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def _fields(event: Event) -> dict[str, Any]:
    fields = {name: None if (value := getattr(event, name)) == "" else value for name in FIELDS}
    return fields | {
        "time": _timestamp(event.time),
        "workspace_id": event.workspace_id and str(event.workspace_id),
    }


def described(event: Event) -> dict[str, Any]:
    reviews = [
        {"time": _timestamp(one.time), "actor": one.actor, "verdict": one.verdict, "note": one.note}
        for one in vars(event)["verdicts"]
    ]
    return _fields(event) | {"detail": event.details, "reviews": reviews}


def _row(event: Event) -> list[object]:
    reviews = vars(event)["verdicts"]
    latest = (reviews[-1].verdict, reviews[-1].actor) if reviews else (None, None)
    notes = "\n".join(f"{one.actor}: {one.note}" for one in reviews if one.note)
    return [*_fields(event).values(), *latest, notes]


def cell(value: object) -> str:
    """Quotes the value so that a spreadsheet shows it and does not run it."""
    return "" if value is None else _FORMULA.sub("'", str(value))


def pieces(events: QuerySet[Event], kind: str) -> Iterator[bytes]:
    found = in_order(with_reviews(events))
    if kind == "jsonl":
        return (json.dumps(described(event)).encode() + b"\n" for event in found)
    return _lines(chain([[*FIELDS, "verdict", "reviewer", "notes"]], map(_row, found)))


def _lines(rows: Iterable[Iterable[object]]) -> Iterator[bytes]:
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(map(cell, row))
        yield line.getvalue().encode()
