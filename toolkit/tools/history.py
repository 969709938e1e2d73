"""The tools `diff`, `undo` and `merge`."""

import re
from collections.abc import Iterator
from typing import Any

from rest_framework import serializers

from execution.services import changes
from primitives import paths
from primitives.errors import DeskhandError
from primitives.output import whole_characters
from toolkit import notebooks
from toolkit.arguments import Arguments
from toolkit.definition import Context, Outcome, continue_hint, plural, quoted, tool
from toolkit.tools.reports import describe_changes
from workspaces.api.diffs import render_replay
from workspaces.api.parsing import RevisionNumber, Text, WorkspacePath
from workspaces.services import comparisons, history, merges
from workspaces.store import replay

_FILES_AT_ONCE = 20
_NAMED = 5


class _Target(Arguments):
    execution = Text(default=None, help_text="An execution's id.")
    revision = RevisionNumber(help_text="A revision's number.")


class _Diff(_Target):
    since = RevisionNumber(help_text="Everything after this revision. 0 is the empty workspace.")
    path = WorkspacePath(default=b"", help_text="Only at and below this.")
    ignored = serializers.BooleanField(default=False, help_text="Also what .gitignore covers.")
    cursor = Text(default="", allow_blank=True, help_text="From the reply before, to go on.")


def _described(one: comparisons.Shown) -> bytes:
    if one.patch and one.is_whole and not one.is_binary:
        if notebooks.is_named_so(one.difference.path):
            return paths.raw(notebooks.without_base64(paths.text(one.patch)))
        return one.patch
    difference = one.difference
    node = difference.new or difference.old
    why = "" if one.is_whole else ", too large to show"
    why = ", binary" if one.is_binary else ", a directory" if node and node.is_dir else why
    source = "" if difference.old_path is None else f" from {quoted(difference.old_path)}"
    return f"[{difference.change}: {quoted(difference.path)}{source}{why}]\n".encode()


def _patches(comparison: comparisons.Comparison, first: int) -> Iterator[tuple[int, bytes]]:
    following: int | None = first
    while following is not None:
        first = following
        found, following = comparison.page(first, _FILES_AT_ONCE, with_patches=True, as_text=True)
        yield from enumerate(map(_described, found), first)


def _page(
    comparison: comparisons.Comparison, first: int, skip: int, room: int
) -> tuple[bytes, str | None]:
    page = b""
    for index, patch in _patches(comparison, first):
        if len(page) + len(patch) - skip > room:
            if page:
                return page, f"{index}.0"
            part = patch[skip : skip + room]
            end = part.rfind(b"\n", room // 2) + 1 or whole_characters(part)
            return part[:end], f"{index}.{skip + end}"
        page, skip = page + patch[skip:], 0
    return page, None


@tool(comparisons.DIFF, _Diff, returns="{ diff: string; cursor: string | null }")
def diff(
    context: Context,
    execution: str | None,
    revision: int | None,
    since: int | None,
    path: bytes,
    ignored: bool,
    cursor: str,
) -> Outcome:
    """Show what changed, as a unified diff: by one execution, in one revision, or since a revision.
    Every write, edit, delete and command that changes files is one revision. With no arguments, it
    shows the newest that no background job made."""
    # The cursor names the revisions too, so that later writes do not shift the pages.
    if not (found := re.fullmatch(r"(?:(\d{1,18})\.(\d{1,18})\.(\d{1,9})\.(\d{1,9}))?", cursor)):
        raise DeskhandError("EINVAL", "cursor: Give it as it came.")
    old, new, first, skip = map(int, found.groups("0"))
    if execution is None:
        span = (old, new) if cursor else (since, revision)
        comparison = comparisons.compare(context.actor, context.workspace, *span, path)
    elif revision is None and since is None:
        comparison = changes.compare(context.actor, context.workspace, execution, path)
    else:
        raise DeskhandError("EINVAL", "Give an execution or revisions, and not both.")
    comparison = comparison if ignored else comparison.without_ignored(path)
    start, end = comparison.span
    page, position = _page(comparison, first, skip, context.output_bytes)
    patch = page.decode(errors="backslashreplace")
    following = position and f"{start}.{end or 0}.{position}"
    title = f"Execution {execution}" if execution else f"From revision {start} to {end}"
    hidden = comparison.hidden()
    rows = [f"{title}:", patch.removesuffix("\n") or f"[No {'other ' * bool(hidden)}changes.]"]
    if hidden and not cursor:
        places = [quoted(top) for top, _ in hidden.most_common(_NAMED)] + ["…"] * (
            len(hidden) > _NAMED
        )
        left_out = f"Left out {plural(hidden.total(), 'ignored path')}, at {', '.join(places)}"
        rows.insert(1, f'[{left_out}. To see them, add {{"ignored": true}}.]')
    rows += [continue_hint("There is more.", cursor=following)] if following else []
    data = {"diff": patch, "from": start, "to": end, "cursor": following, "ignored": hidden.total()}
    return Outcome("\n".join(rows), data)


class _Undo(_Target):
    paths = serializers.ListField(
        child=WorkspacePath(), default=None, min_length=1, help_text="Only these."
    )
    on_conflict = serializers.ChoiceField(
        replay.ON_CONFLICT, default=replay.FAIL, help_text="For paths that have changed since."
    )


@tool(
    history.UNDO,
    _Undo,
    returns="{ revision: number | null; "
    "changes: { added: number; modified: number; deleted: number } }",
)
def undo(context: Context, execution: str | None, revision: int | None, **asked: Any) -> Outcome:
    """Take back the file changes of one execution or one revision, and keep later work on other
    lines. It makes a new revision, which can be undone too. It cannot take back what was sent over
    the network."""
    options = replay.Options(**asked)
    if execution is not None and revision is None:
        result = changes.undo(context.actor, context.workspace, execution, options)
    elif revision is not None and execution is None:
        result = history.undo(context.actor, context.workspace, revision, options)
    else:
        raise DeskhandError("EINVAL", "Give either an execution or a revision.")
    data = render_replay(result)
    verdict = "Undone." if result.revision else "Nothing was undone."
    return Outcome("\n".join([verdict, *describe_changes(data)]), data)


class _Merge(Arguments):
    source = Text(help_text="A fork's name, or the parent's.")  # type: ignore[assignment]
    on_conflict = serializers.ChoiceField(
        replay.ON_CONFLICT,
        default=replay.FAIL,
        help_text="skip keeps this workspace's version, and overwrite takes the source's.",
    )
    dry_run = serializers.BooleanField(default=False)


@tool(merges.MERGE, _Merge, returns="unknown")
def merge(context: Context, source: str, **asked: Any) -> Outcome:
    """Bring what is new in a fork, or in the parent, into this workspace. Text is merged line by
    line, and ignored files stay out. It is one revision, for diff and undo. If anything clashes,
    nothing changes and you get the paths."""
    result = merges.merge(context.actor, context.workspace, source, replay.Options(**asked))
    data = render_replay(result)
    verdict = (
        "A dry run." if asked["dry_run"] else "Merged." if result.revision else "Nothing is new."
    )
    return Outcome("\n".join([verdict, *describe_changes(data)]), data)
