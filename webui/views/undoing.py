"""Undo, restore and apply, and the questions that they may have to ask."""

import re
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote_to_bytes

from django.contrib import messages
from django.http import HttpResponse

from execution.services import changes, containers
from primitives import paths
from primitives.errors import DeskhandError
from webui import links
from webui.gate import WORKSPACE, Visit, page
from webui.views.history import diff_between, offer
from workspaces.errors import suppress_codes
from workspaces.services import history, timeline
from workspaces.store import replay
from workspaces.store.replay import Options, Replayed


@page(WORKSPACE + "/revisions/<number:number>/restore", history.RESTORE, "GET", "POST")
def restore(visit: Visit, number: int) -> HttpResponse:
    """Previews the change first. `only` is the file or folder to restore."""
    only, seen = visit.raw("only"), visit.number("head")
    info = timeline.read_revision(visit.actor, visit.workspace, number)
    snapshot = visit.text("snapshot") if visit.text("snapshot") in info.snapshots else None
    named = f"the snapshot {snapshot}" if snapshot else f"revision {number}"
    # Jobs make revisions faster than anyone can read a diff.
    if visit.posted is not None and (seen is None or seen >= info.newest_but_jobs):
        state = (None if snapshot else number), snapshot
        chosen = _chosen_paths(visit)
        work = partial(history.restore, visit.actor, visit.workspace, *state, only, only=chosen)
        return unless_busy(visit, "Restore", work, f"Restored {_part(visit)}{named}.")
    diff = diff_between(visit, info.head, number, only)
    return visit.render(
        "restore.html",
        200 if visit.posted is None else 409,
        info=info,
        named=named,
        snapshot=snapshot,
        only=only,
        has_moved=visit.posted is not None,
        diff=diff,
        offer=offer(visit, diff, "Restore", links.here(visit.request), head=diff.span[0]),
    )


def _chosen_paths(visit: Visit) -> list[bytes] | None:
    sent = visit.request.POST
    if "choose" in sent and "paths" not in sent:
        raise DeskhandError("EINVAL", "No file was chosen, so nothing was done.")
    return list(map(unquote_to_bytes, sent.getlist("paths"))) or None


def _part(visit: Visit) -> str:
    return "part of " * ("paths" in visit.request.POST)


def _sent_again(visit: Visit, *but: str) -> list[tuple[str, str]]:
    """A question's answer repeats what the form before it chose."""
    names = {"head", "on_conflict", "revision", "paths"} - {*but}
    return [(name, one) for name in sorted(names) for one in visit.request.POST.getlist(name)]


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
            again=_sent_again(visit),
            verb=verb,
            back=_back(visit),
        )


def chosen_options(visit: Visit) -> Options:
    choice = visit.request.POST.get("on_conflict", replay.FAIL)
    if choice not in replay.ON_CONFLICT:
        raise DeskhandError("EINVAL", f"on_conflict: Give one of {', '.join(replay.ON_CONFLICT)}.")
    return Options(_chosen_paths(visit), choice)


def _replay(
    visit: Visit, verb: str, work: Callable[[Options], Replayed], done: str
) -> HttpResponse:
    try:
        return unless_busy(visit, verb, partial(work, chosen_options(visit)), done)
    except DeskhandError as error:
        if error.code != "ECONFLICT" or "paths" not in error.more:
            raise
        if error.more.get("is_undone"):
            return visit.done(error.message, _back(visit), messages.INFO)
        conflicts = [paths.below_mount(paths.raw(path)) for path in error.more["paths"]]
        more = error.more | {"paths": conflicts, "verb": verb, "back": _back(visit)}
        return visit.render("conflict.html", 409, again=_sent_again(visit, "on_conflict"), **more)


@page(WORKSPACE + "/revisions/<number:number>/undo", history.UNDO, "POST")
def undo(visit: Visit, number: int) -> HttpResponse:
    work = partial(history.undo, visit.actor, visit.workspace, number)
    return _replay(visit, "Undo", work, f"Undid {_part(visit)}revision {number}.")


@page(WORKSPACE + "/executions/<name:name>/undo", changes.UNDO, "POST")
def undo_execution(visit: Visit, name: str) -> HttpResponse:
    work = partial(changes.undo, visit.actor, visit.workspace, name)
    return _replay(visit, "Undo", work, f"Undid {_part(visit)}the command's changes.")


@page(WORKSPACE + "/executions/<name:name>/apply", changes.APPLY, "POST")
def apply(visit: Visit, name: str) -> HttpResponse:
    work = partial(changes.apply, visit.actor, visit.workspace, name)
    return _replay(visit, "Apply", work, f"Applied {_part(visit)}the command's changes.")
