"""Lists as {"results", "next"}. A cursor is a position, so a page costs the same anywhere.

DRF's cursor pagination takes only querysets, while most lists here come from a store.
"""

import base64
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlencode

from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from drf_spectacular.utils import extend_schema_field, inline_serializer
from rest_framework import serializers

from deskhand import records
from primitives.errors import DeskhandError
from workspaces.api.parsing import Query
from workspaces.api.replies import serializer_of

M = TypeVar("M", bound=Model)
Page = dict[str, Any]

MOST_ROWS = 1000


@extend_schema_field(str)
class Cursor(serializers.Field[bytes, str, str, Any]):
    def to_internal_value(self, data: str) -> bytes:
        try:
            return base64.b64decode(data + "=" * (-len(data) % 4), b"-_", validate=True)
        except (ValueError, TypeError):
            raise _bad_cursor() from None

    def to_representation(self, value: bytes) -> str:
        return base64.urlsafe_b64encode(value).decode().rstrip("=")


def _bad_cursor() -> DeskhandError:
    return DeskhandError("EINVAL", "cursor: Give it as it came, in the `next` link.")


def position(cursor: bytes) -> int | None:
    if cursor and not (cursor.isdigit() and len(cursor) < 19):
        raise _bad_cursor()
    return int(cursor) if cursor else None


class PageQuery(Query):
    limit = serializers.IntegerField(min_value=1, default=100, help_text="The most results a page.")
    cursor = Cursor(default=b"", help_text="From the `next` link of the page before.")


@cache
def page_of(record: type) -> Any:
    shape = serializer_of(record)
    fields = {"results": shape(many=True), "next": serializers.URLField(allow_null=True)}
    if record is records.Difference:  # A diff's page also names the revisions that it compares.
        fields |= {
            "from": serializers.IntegerField(),
            "to": serializers.IntegerField(allow_null=True),
        }
    return inline_serializer(f"{shape.__name__}Page", fields)


@dataclass(frozen=True)
class Pager:
    """Cuts out the page that a request's query asks for."""

    request: HttpRequest
    query: dict[str, Any]

    def page(self, results: Iterable[Any], cursor: bytes | None, **pinned: object) -> Page:
        """`cursor` and `pinned` go into the query of the `next` link."""
        link, request = None, self.request
        if cursor is not None:
            pinned["cursor"] = Cursor().to_representation(cursor)
            query = urlencode(dict(request.GET.lists()) | pinned, True, errors="surrogateescape")
            link = request.build_absolute_uri(f"{request.path}?{query}")
        return {"results": list(results), "next": link}

    def page_of_list(self, whole: Sequence[Any], render: Callable[[Any], Any] = dict) -> Page:
        first = position(self.query["cursor"]) or 0
        end = first + self.query["limit"]
        return self.page(map(render, whole[first:end]), b"%d" % end if whole[end:] else None)

    def page_of_rows(self, rows: QuerySet[M], order: str, render: Callable[[M], Any]) -> Page:
        """`order` names a field that is unique among the rows."""
        column, limit = order.lstrip("-"), min(self.query["limit"], MOST_ROWS)
        if first := self.query["cursor"]:
            lookup = f"{column}__{'lte' if order.startswith('-') else 'gte'}"
            try:
                rows = rows.filter(**{lookup: first.decode().replace("\0", "")})
            except (ValueError, ValidationError):
                raise _bad_cursor() from None
        found = list(rows.order_by(order)[: limit + 1])
        cursor = str(getattr(found[limit], column)).encode() if len(found) > limit else None
        return self.page(map(render, found[:limit]), cursor)
