"""The timeline: revisions, their diffs, snapshots, undo and restore."""

import re
from collections.abc import Callable
from functools import partial

from django import forms
from django.contrib import messages
from django.http import HttpResponse

from execution.services import changes, containers, executions
from primitives import paths
from primitives.errors import DeskhandError
from webui.forms import name_field, revision_field, show_errors_in
from webui.gate import WORKSPACE, Visit, page
from webui.render import diffs
from workspaces.api.files import path_in_url
from workspaces.errors import suppress_codes
from workspaces.services import history, snapshots
from workspaces.store import replay
from workspaces.store.replay import Options, Replayed

PAGE = 50
_SNAPSHOTS = 50


class SnapshotForm(forms.Form):
    name = name_field(autofocus=False)
    revision = revision_field()


@page(WORKSPACE + "/timeline<tail:path>", history.LIST)
def timeline(visit: Visit, path: bytes, form: SnapshotForm | None = None) -> HttpResponse:
    actor, workspace = visit.actor, visit.workspace
    found = history.list_revisions(actor, workspace, path, PAGE, visit.number("start"))
    names = [(workspace.id, logged.revision.author.execution or "") for logged in found.results]
    sources = executions.source_previews(actor, names, workspace)
    named = snapshots.list_snapshots(actor, workspace, visit.text("snapshots"), _SNAPSHOTS + 1)
    return visit.render(
        "timeline.html",
        form=form or SnapshotForm(initial={"revision": visit.text("revision")}),
        path=path,
        head=found.revision,
        rows=[
            (*logged, sources.get(name)) for logged, name in zip(found.results, names, strict=True)
        ],
        following=found.cursor and found.cursor.decode(),
        snapshots=named[:_SNAPSHOTS],
        more_snapshots=named[_SNAPSHOTS].name if named[_SNAPSHOTS:] else None,
    )


@page(WORKSPACE + "/snapshots", snapshots.CREATE, "POST")
def snapshot(visit: Visit) -> HttpResponse:
    form = SnapshotForm(visit.posted)
    if form.is_valid():
        with show_errors_in(form):
            made = snapshots.create(visit.actor, visit.workspace, **form.cleaned_data)
            message = f"Revision {made.revision} is kept as {made.name}."
            return visit.done(message, f"{visit.url}/timeline")
    return timeline(visit, b"", form)


@page(WORKSPACE + "/snapshots/<name:snapshot>/delete", snapshots.DELETE, "POST")
def delete_snapshot(visit: Visit, snapshot: str) -> HttpResponse:
    snapshots.delete(visit.actor, visit.workspace, snapshot)
    return visit.done(f"Deleted the snapshot {snapshot}.", f"{visit.url}/timeline")


def shown_path(visit: Visit) -> bytes:
    return path_in_url(visit.request.GET.get("path", ""))


def diff_page(visit: Visit, comparison: history.Comparison, within: bytes = b"") -> diffs.DiffPage:
    if not visit.text("ignored"):
        comparison = comparison.without_ignored(shown_path(visit) or within)
    return diffs.page(comparison, visit.number("first") or 0, visit.text("encoding"))


def _diff(visit: Visit, start: int | None, end: int | None, within: bytes = b"") -> diffs.DiffPage:
    path = shown_path(visit) or within
    return diff_page(visit, history.compare(visit.actor, visit.workspace, start, end, path), within)


@page(WORKSPACE + "/revisions/<number:number>", history.DIFF)
def revision(visit: Visit, number: int) -> HttpResponse:
    info = history.read_revision(visit.actor, visit.workspace, number)
    rows = executions.list_executions(visit.actor, visit.workspace)
    execution = rows.filter(name=info.revision.author.execution or "").first()
    others = info.revision.author.detail.get("overlapped_with")
    show = partial(visit.render, "revision.html", info=info, execution=execution, others=others)
    try:
        return show(diff=_diff(visit, None, number))
    except DeskhandError as error:
        if error.code != "EEXPIRED":
            raise
        return show(no_diff=error.message)


@page(WORKSPACE + "/compare", history.DIFF)
def compare(visit: Visit) -> HttpResponse:
    return visit.render("compare.html", diff=_diff(visit, visit.number("from"), visit.number("to")))


@page(WORKSPACE + "/revisions/<number:number>/restore", history.RESTORE, "GET", "POST")
def restore(visit: Visit, number: int) -> HttpResponse:
    """Previews the change first. `only` limits the restore, and `path` just the preview."""
    only, seen = visit.raw("only"), visit.number("head")
    info = history.read_revision(visit.actor, visit.workspace, number)
    # Jobs make revisions faster than anyone can read a diff.
    if visit.posted is not None and (seen is None or seen >= info.newest_but_jobs):
        work = partial(history.restore, visit.actor, visit.workspace, number, path=only)
        return unless_busy(visit, "Restore", work, f"Restored revision {number}.")
    has_moved = visit.posted is not None
    return visit.render(
        "restore.html",
        409 if has_moved else 200,
        number=number,
        only=only,
        has_moved=has_moved,
        diff=_diff(visit, info.head, number, only),
    )


def _replayed(visit: Visit, result: Replayed, message: str) -> HttpResponse:
    if result.skipped:
        path, reason = next(iter(result.skipped.items()))
        others = f", and {len(result.skipped) - 1} more" * (len(result.skipped) > 1)
        left = f"Left as it was: {path.decode(errors='replace')} ({reason}){others}."
        visit.done(left, "", messages.WARNING)
    if result.revision is None or not any(result.changes.values()):
        return visit.done("No file was changed.", f"{visit.url}/timeline", messages.INFO)
    return visit.done(message, f"{visit.url}/revisions/{result.revision.number}")


def _back(visit: Visit) -> str:
    return visit.request.path.rpartition("/")[0]


def unless_busy(visit: Visit, verb: str, work: Callable[[], Replayed], done: str) -> HttpResponse:
    """Does the work, or else names the jobs that are in the way and offers to stop them."""
    sent = visit.request.POST
    for backend, pid in re.findall(r"([\w-]+):(\d{1,9})", sent.get("stop", "")):
        with suppress_codes("ENOENT"):
            containers.kill_job(visit.actor, visit.workspace, backend, int(pid))
    try:
        return _replayed(visit, work(), done)
    except DeskhandError as error:
        if not (writers := error.more.get("writers")):
            raise
        return visit.render(
            "busy.html",
            409,
            writers=writers,
            jobs=sorted({f"{one['backend']}:{one['pid']}" for one in writers if one["is_job"]}),
            again=[
                (name, sent[name]) for name in ("head", "on_conflict", "revision") if name in sent
            ],
            verb=verb,
            back=_back(visit),
        )


def chosen_options(visit: Visit) -> Options:
    choice = visit.request.POST.get("on_conflict", replay.FAIL)
    if choice not in replay.ON_CONFLICT:
        raise DeskhandError("EINVAL", f"on_conflict: Give one of {', '.join(replay.ON_CONFLICT)}.")
    return Options(on_conflict=choice)


def _replay(
    visit: Visit, verb: str, work: Callable[[Options], Replayed], done: str
) -> HttpResponse:
    try:
        return unless_busy(visit, verb, partial(work, chosen_options(visit)), done)
    except DeskhandError as error:
        if error.code != "ECONFLICT" or "paths" not in error.more:
            raise
        conflicts = [paths.below_mount(paths.raw(path)) for path in error.more["paths"]]
        more = error.more | {"paths": conflicts, "verb": verb, "back": _back(visit)}
        return visit.render("conflict.html", 409, **more)


@page(WORKSPACE + "/revisions/<number:number>/undo", history.UNDO, "POST")
def undo(visit: Visit, number: int) -> HttpResponse:
    work = partial(history.undo, visit.actor, visit.workspace, number)
    return _replay(visit, "Undo", work, f"Undid revision {number}.")


@page(WORKSPACE + "/executions/<name:name>/undo", changes.UNDO, "POST")
def undo_execution(visit: Visit, name: str) -> HttpResponse:
    work = partial(changes.undo, visit.actor, visit.workspace, name)
    return _replay(visit, "Undo", work, "Undid the command's changes.")


@page(WORKSPACE + "/executions/<name:name>/apply", changes.APPLY, "POST")
def apply(visit: Visit, name: str) -> HttpResponse:
    work = partial(changes.apply, visit.actor, visit.workspace, name)
    return _replay(visit, "Apply", work, "Applied the command's changes.")
