"""A request's route as a template, which holds nothing that the caller chose."""

import re
from functools import cache, lru_cache

from django.conf import settings
from django.contrib.admindocs.views import simplify_regex
from django.urls import Resolver404, resolve

UNMATCHED = "unmatched"
_LONGEST_REMEMBERED = 200


def template(path: str) -> str:
    """From the URL table and not from the view, which a request need not reach on this node."""
    return (_remembered if len(path) <= _LONGEST_REMEMBERED else _template)(path)


def _template(path: str) -> str:
    if path.startswith(settings.STATIC_URL):
        return settings.STATIC_URL + "{path}"
    try:
        match = resolve(path.rstrip("/") if path.startswith("/api/") else path)
    except Resolver404:
        return UNMATCHED
    return UNMATCHED if match.url_name == UNMATCHED else _readable(match.route)


_remembered = lru_cache(1024)(_template)


@cache
def _readable(pattern: str) -> str:
    return re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", simplify_regex(pattern)).rstrip("/") or "/"
