"""Searching contents and names."""

import base64
import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

from django.http import HttpResponse
from django.utils.html import format_html

from primitives import paths
from primitives.errors import DeskhandError
from webui import links
from webui.gate import WORKSPACE, Visit, page
from webui.render import contents
from webui.render.plain import visible
from webui.views.files import chosen_encoding
from workspaces.api.errors import STATUSES
from workspaces.api.paging import Cursor
from workspaces.services import reading
from workspaces.services.reading import Source
from workspaces.store.globs import Globs, composed
from workspaces.store.nodes import KIND_NAMES
from workspaces.store.search import Match, compile_query

PAGE = 200
_SKIPPED = [b".git"]
_AROUND = 150


@page(WORKSPACE + "/search<tail:path>", reading.GREP)
def search(visit: Visit, path: bytes) -> HttpResponse:
    revision, query = visit.number("revision"), visit.text("q")
    source = Source(visit.workspace, path, revision)
    cursor = Cursor().to_internal_value(visit.text("cursor"))
    shown: dict[str, Any] = {"q": query, "path": path, "revision": revision}
    following, status = None, 200
    try:
        if query and visit.text("in") == "names":
            shown["names"], following = _names(visit, source, query, cursor)
        elif query:
            shown["files"], following = _contents(visit, source, query, cursor)
    except DeskhandError as error:
        shown["problem"], status = error.message, STATUSES.get(error.code, 500)
    shown["following"] = following and base64.urlsafe_b64encode(following).decode()
    return visit.render("search.html", status, **shown)


def _name_test(visit: Visit, source: Source, query: str) -> Callable[[bytes], bool]:
    """A query with a slash is compared with the path below the folder, and any other with the
    last name."""
    ignore_case = not visit.text("case")
    if visit.text("regex"):
        regex = compile_query(composed(query.encode()), regex=True, ignore_case=ignore_case)
        is_path = "/" in query
        return lambda path: bool(regex.search(composed(path if is_path else paths.split(path)[1])))
    is_anchored = query.startswith(above := f"{paths.absolute(source.path)}/")
    query = "/" * is_anchored + query.removeprefix(above)
    if not {*query} & {*"*?"}:
        query = re.sub(r"[\[\]{}\\]", r"\\\g<0>", query.removeprefix("./"))
        query = f"{query}*" if is_anchored else f"{'**/' * ('/' in query)}*{query}*"
    return Globs([query.encode()], ignore_case=ignore_case).match


def _names(visit: Visit, source: Source, query: str, cursor: bytes) -> tuple[Any, bytes | None]:
    test = _name_test(visit, source, query)
    found = reading.find(visit.actor, source, PAGE, cursor, exclude=_SKIPPED, accept_path=test)
    names = [
        (path, KIND_NAMES[node.kind], visit.file_url(path, source.revision))
        for path, node in found.results
    ]
    return names, found.cursor


def _contents(visit: Visit, source: Source, query: str, cursor: bytes) -> tuple[Any, bytes | None]:
    how: dict[str, Any] = {
        "regex": bool(visit.text("regex")),
        "ignore_case": not visit.text("case"),
    }
    chosen = chosen_encoding(visit)
    found = reading.grep(
        visit.actor,
        source,
        PAGE,
        cursor,
        query=query.encode(),
        exclude=_SKIPPED,
        encoding=chosen,
        **how,
    )
    pattern = compile_query(query.encode(), **how)

    def address(path: bytes, **more: object) -> str:
        kept = {"revision": source.revision, "encoding": chosen and chosen.name}
        return visit.file_url(path) + links.query(**kept, **more)

    def line(path: bytes, match: Match) -> tuple[int, str, str]:
        first = 1 if match.line < contents.WINDOW_LINES // 4 else match.line - 20
        return (
            match.line,
            address(path, line=f"{first}-{match.line}") + f"#L{match.line}",
            _marked(match.text, pattern),
        )

    encodings = {path: match.encoding for path, match in found.results}
    return [
        (path, address(path), [line(*one) for one in group], encodings[path])
        for path, group in groupby(found.results, lambda result: result[0])
    ], found.cursor


def _marked(line: str, pattern: Any) -> str:
    raw = line.encode()
    start, end = found.span() if (found := pattern.search(raw)) else (0, 0)
    before, inner, after = (
        p.decode(errors="ignore") for p in (raw[:start], raw[start:end], raw[end:])
    )
    before = "…" * (len(before) > _AROUND) + before[-_AROUND:]
    after = after[:_AROUND] + "…" * (len(after) > _AROUND)
    return format_html("{}<mark>{}</mark>{}", *map(visible, (before, inner, after)))
