"""The tools `ls`, `find` and `grep`."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

from rest_framework import serializers

from execution.services import container_files
from primitives import paths
from toolkit.arguments import Arguments
from toolkit.definition import SKIPPED, Context, Outcome, continue_hint, quoted, tool, truncate
from toolkit.tools.reading import without_history
from workspaces.api.entries import render_entry
from workspaces.api.fs import EncodingName, render_match
from workspaces.api.paging import Cursor
from workspaces.api.parsing import Bytes, ContainerPath
from workspaces.services import reading
from workspaces.store import Entry
from workspaces.store.nodes import KIND_NAMES, SYMLINK
from workspaces.store.search import Match
from workspaces.store.text import notice

T = TypeVar("T")

_SHOWN_BYTES = 500
_ENTRIES = (
    '{ results: { path: string; name: string; type: "file" | "directory" | "symlink"; '
    "size: number }[]; cursor: string | null }"
)


class _Globs(serializers.ListField):
    child = Bytes()


class _Listing(Arguments):
    path = ContainerPath(default=b"", help_text="Where to look. Default: /workspace.")
    limit = serializers.IntegerField(min_value=1, max_value=10_000, default=200)
    cursor = Cursor(default=b"", help_text="From the reply before, to go on.")


class _Search(_Listing):
    exclude = _Globs(default=SKIPPED, help_text="Globs to leave out.")


class _Find(_Search):
    pattern = Bytes(default=b"", help_text="A glob, such as *.py or src/test_*.{js,ts}.")
    type = serializers.ChoiceField(list(KIND_NAMES.values()), default=None)


class _Grep(_Search):
    query = Bytes(help_text="Literal text, unless regex is true.")
    regex = serializers.BooleanField(default=False, help_text="RE2 syntax.")
    ignore_case = serializers.BooleanField(default=False)
    include = _Globs(default=list, help_text="Only files that match these globs.")
    context = serializers.IntegerField(  # type: ignore[assignment]
        min_value=0, max_value=20, default=0, help_text="Lines to show around each match."
    )
    encoding = EncodingName("Read every file in this encoding, and do not guess.")

    def reshape(self, given: dict[str, Any]) -> None:
        if "pattern" in given and "query" not in given:  # Elsewhere it is a regular expression.
            given["query"] = given.pop("pattern")
            given.setdefault("regex", True)
        given.pop("-n", None)  # Lines are always numbered.


def _fit_page(
    context: Context,
    source: reading.Source,
    page: reading.Page[T],
    line: Callable[[T], str],
    render: Callable[[T], dict[str, Any]],
    nothing: str,
) -> Outcome:
    """Returns as many results as fit in the output, with a cursor for the rest."""
    rows, left, position = list[str](), context.output_bytes, page.cursor
    for result, at in zip(page.results, page.positions, strict=True):
        row = truncate(line(result), context.output_bytes)
        left -= len(json.dumps(render(result)) if context.actor.parent else row.encode()) + 1
        if left < 0 and rows:
            position = at
            break
        rows.append(row)
    cursor = None if position is None else Cursor().to_representation(position)
    data = {"results": [render(one) for one in page.results[: len(rows)]], "cursor": cursor}
    rows += [continue_hint("There may be more.", cursor=cursor)] if cursor else []
    outcome = Outcome("\n".join(filter(None, rows)) or nothing, data)
    return without_history(outcome) if paths.is_outside(source.path) else outcome


def _entry(name: str | bytes, entry: Entry) -> str:
    if entry.node.kind == SYMLINK:
        return f"{quoted(name)} -> {quoted(paths.text(entry.node.data))}"
    return f"{quoted(name)}/" if entry.node.is_dir else f"{quoted(name)}\t{entry.node.size}"


@tool(
    reading.LIST,
    _Listing,
    returns=_ENTRIES,
    about_text="Directories end in a slash, and files have their size in bytes.",
)
def ls(context: Context, path: bytes, **window: Any) -> Outcome:
    """List one directory."""

    def line(entry: Entry) -> str:
        return _entry(paths.text(paths.split(entry.path)[1]), entry)

    source = container_files.locate(context.actor, context.workspace, path)
    page = reading.list_directory(context.actor, source, **window)
    return _fit_page(context, source, page, line, render_entry, "[The directory is empty.]")


def _excluded(exclude: Any) -> tuple[list[bytes], str]:
    if exclude != SKIPPED:  # A caller's globs are bytes, so they never equal the default.
        return exclude, ""
    return list(map(str.encode, exclude)), f" Left out: {', '.join(exclude)}."


@tool(reading.FIND, _Find, returns=_ENTRIES)
def find(
    context: Context, path: bytes, pattern: bytes, type: str | None, exclude: Any, **window: Any
) -> Outcome:
    """Find files and directories by name, at any depth. A glob without a slash matches names
    anywhere below `path`. One with a slash matches from `path`, and ** spans directories."""
    globs, note = _excluded(exclude)
    page = reading.find(
        context.actor,
        source := container_files.locate(context.actor, context.workspace, path),
        pattern=[pattern] if pattern else [],
        exclude=globs,
        accept=lambda node: type in (None, KIND_NAMES[node.kind]),
        **window,
    )
    return _fit_page(
        context, source, page, lambda e: _entry(e.path, e), render_entry, f"[No match.{note}]"
    )


@tool(
    reading.GREP,
    _Grep,
    returns="{ results: { path: string; line: number; text: string; before: string[]; "
    "after: string[]; encoding?: string }[]; cursor: string | null }",
    about_text="It gives path:line:text.",
)
def grep(context: Context, /, path: bytes, exclude: Any, **asked: Any) -> Outcome:
    """Search the contents of text files, line by line. It is faster than grep through exec."""
    globs, note = _excluded(exclude)
    source = container_files.locate(context.actor, context.workspace, path)
    page = reading.grep(context.actor, source, exclude=globs, **asked)
    matched = {(name, match.line) for name, match in page.results}
    seen: set[tuple[bytes, int]] = set()
    named: set[bytes] = set()

    def lines(found: tuple[bytes, Match]) -> str:
        name, match = found
        rows = []
        if not match.encoding.is_utf8 and name not in named:
            named.add(name)
            rows.append(f"[{quoted(name)}: {notice(match.encoding)}]")
        around = (*match.before, match.text, *match.after)
        for number, text in enumerate(around, match.line - len(match.before)):
            if (name, number) not in seen:
                seen.add((name, number))
                mark = ":" if (name, number) in matched else "-"
                short = text if mark == ":" else truncate(text, _SHOWN_BYTES)
                rows.append(f"{quoted(name)}{mark}{number}{mark}{short}")
        return "\n".join(rows)

    if not asked["regex"] and re.search(rb"[|^$\\]|\.[*+]|\[.+\]", asked["query"]):
        note += " The query was taken literally: for a pattern, set regex."
    if page.guessed and not asked["query"].isascii():
        others = f" and {len(page.guessed) - 1} more" * (len(page.guessed) > 1)
        note += f" The encoding of {quoted(page.guessed[0])}{others} was guessed: try `encoding`."
    return _fit_page(context, source, page, lines, render_match, f"[No match.{note}]")
