"""Lists as {"results", "next"}. A cursor is a position, so a page costs the same anywhere.

DRF's cursor pagination takes only querysets, while most lists here come from a store.
"""

import base64
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlencode

from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet
from django.http import HttpRequest, JsonResponse
from drf_spectacular.utils import extend_schema_field, inline_serializer
from rest_framework import serializers

from primitives.errors import DeskhandError
from workspaces.api.parsing import Fields, Query

M = TypeVar("M", bound=Model)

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
def page_of(shape: type[Fields]) -> Any:
    return inline_serializer(
        f"{shape.__name__}Page",
        {"results": shape(many=True), "next": serializers.URLField(allow_null=True)},
    )


def page(
    request: HttpRequest,
    results: Iterable[Any],
    cursor: bytes | None = None,
    more: dict[str, Any] | None = None,
    **pinned: object,
) -> JsonResponse:
    """`cursor` and `pinned` go into the `next` link's query, and `more` into the reply itself."""
    link = None
    if cursor is not None:
        pinned["cursor"] = Cursor().to_representation(cursor)
        query = urlencode(dict(request.GET.lists()) | pinned, True, errors="surrogateescape")
        link = request.build_absolute_uri(f"{request.path}?{query}")
    return JsonResponse({"results": list(results), "next": link, **(more or {})})


def page_of_list(
    request: HttpRequest,
    query: dict[str, Any],
    whole: Sequence[Any],
    render: Callable[[Any], Any] = lambda result: result,
) -> JsonResponse:
    first = position(query["cursor"]) or 0
    end = first + query["limit"]
    return page(request, map(render, whole[first:end]), b"%d" % end if whole[end:] else None)


def page_of_rows(
    request: HttpRequest,
    query: dict[str, Any],
    rows: QuerySet[M],
    order: str,
    render: Callable[[M], Any],
) -> JsonResponse:
    """`order` names a field that is unique among the rows."""
    column, limit = order.lstrip("-"), min(query["limit"], MOST_ROWS)
    if query["cursor"]:
        lookup = f"{column}__{'lte' if order.startswith('-') else 'gte'}"
        try:
            rows = rows.filter(**{lookup: query["cursor"].decode().replace("\0", "")})
        except (ValueError, ValidationError):
            raise _bad_cursor() from None
    found = list(rows.order_by(order)[: limit + 1])
    cursor = str(getattr(found[limit], column)).encode() if len(found) > limit else None
    return page(request, map(render, found[:limit]), cursor)
