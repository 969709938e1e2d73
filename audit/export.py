"""Events as JSON and as CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from django.db.models import QuerySet

from audit.models import Event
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


def described(event: Event) -> dict[str, Any]:
    fields = {name: None if (value := getattr(event, name)) == "" else value for name in FIELDS}
    return fields | {
        "time": event.time.isoformat().replace("+00:00", "Z"),
        "workspace_id": event.workspace_id and str(event.workspace_id),
        "detail": event.details,
    }


def cell(value: object) -> str:
    """Quotes the value so that a spreadsheet shows it and does not run it."""
    return "" if value is None else _FORMULA.sub("'", str(value))


def pieces(events: QuerySet[Event], kind: str) -> Iterator[bytes]:
    if kind == "jsonl":
        return (json.dumps(described(event)).encode() + b"\n" for event in in_order(events))
    rows = ((described(event) | {"detail": event.detail}).values() for event in in_order(events))
    return _lines(chain([FIELDS], rows))


def _lines(rows: Iterable[Iterable[object]]) -> Iterator[bytes]:
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(map(cell, row))
        yield line.getvalue().encode()
