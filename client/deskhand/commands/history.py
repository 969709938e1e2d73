"""log, diff and snapshot."""

import sys
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from deskhand.commands.connecting import opened
from deskhand.commands.parsing import Parser, number_or_name
from deskhand.commands.printing import (
    changes_in_words,
    emit,
    printable,
    relative,
    say,
    say_either,
    say_list,
)
from deskhand.errors import error
from deskhand.records import Difference, Revision, Snapshot

if TYPE_CHECKING:
    from deskhand import Workspace


def log(arguments: list[str]) -> None:
    parser = Parser("log", "List revisions, newest first.", "project", "project src/app.py -n all")
    parser.add_argument("path", nargs="?", metavar="PATH", help="only those that changed it")
    parser.flag("--no-jobs", "leave out those of background jobs")
    parser.limit(50)
    asked = parser.read(arguments)
    with opened(asked.workspace) as workspace:
        revisions = workspace.revisions(asked.path, jobs=not asked.no_jobs, limit=asked.limit)
        say_list(revisions, _revision_row, "REVISION TIME ACTOR OPERATION WHAT", as_json=asked.json)


def _revision_row(found: Revision) -> list[object]:
    what = [
        found.execution or (found.target and relative(found.target)),
        found.undoes is not None and f"undoes {found.undoes}",
        found.restores is not None and f"restores {found.restores}",
        found.jobs_of and f"jobs of {', '.join(found.jobs_of[:3])}",
        found.changes and f"({changes_in_words(found.changes)})",
        found.uncertain and "(writer uncertain)",
        *(f"[{name}]" for name in found.snapshots),
    ]
    words = " ".join(part for part in what if isinstance(part, str))
    return [found.revision, found.time, found.actor, found.operation, words]


def diff(arguments: list[str]) -> None:
    parser = Parser(
        "diff",
        "Show what a revision or a command changed, by default the newest revision that no\n"
        "background job made; or compare two states, each a revision or a snapshot.\n"
        "`git apply` takes the patch.",
        "project",
        "project 7 --names",
        "project build-7",
        "project --from before-agent --path src | git apply",
    )
    add = parser.add_argument
    add("what", nargs="?", type=number_or_name, metavar="REVISION|EXECUTION")
    add("--from", dest="old", type=number_or_name, metavar="STATE", help="default: before --to")
    add("--to", dest="new", type=number_or_name, metavar="STATE", help="default: the newest")
    add("--path", help="only this, and what is below it")
    parser.flag("--held", "of an execution, only what is held back and not yet applied")
    parser.flag("--names", "list the paths, without a patch")
    asked = parser.read(arguments)
    if asked.what is not None and (asked.old, asked.new) != (None, None):
        parser.error("give either REVISION or EXECUTION, or --from and --to")
    if asked.held and not isinstance(asked.what, str):
        parser.error("--held needs an EXECUTION")
    with opened(asked.workspace) as workspace:
        if isinstance(asked.what, str):
            execution = workspace.execution(asked.what)
            differences = partial(execution.diff, held=asked.held)
            patch = partial(execution.patch, held=asked.held)
        else:
            new = asked.new if asked.what is None else asked.what
            span = _revision(workspace, asked.old), _revision(workspace, new)
            differences, patch = partial(workspace.diff, *span), partial(workspace.patch, *span)
        if asked.json or asked.names:
            found = differences(path=asked.path, patches=not asked.names)
            say_list(found, _difference_row, as_json=asked.json)
        elif sys.stdout.isatty():
            _show(differences(path=asked.path, text=True))
        else:
            for piece in patch(path=asked.path):
                emit(piece)


def _revision(workspace: "Workspace", state: int | str | None) -> int | None:
    if not isinstance(state, str):
        return state
    for found in workspace.snapshots.list():
        if found.name == state:
            return found.revision
    raise error("ENOENT", f"There is no snapshot named {state}.")


def _difference_row(found: Difference) -> list[object]:
    names = [relative(path) for path in (found.old_path, found.path) if path]
    return [found.change, " -> ".join(dict.fromkeys(names))]


def _show(differences: Iterable[Difference]) -> None:
    """For a reviewer, from whom no escape sequence may hide a line."""
    for found in differences:
        if found.binary or not found.patch:
            say(" ".join(map(str, _difference_row(found))) + " (binary)" * found.binary)
        else:
            emit(printable(found.patch, keep="\n\t").encode(sys.stdout.encoding, "replace"))


def snapshot(arguments: list[str]) -> None:
    parser = Parser(
        "snapshot",
        "Give a revision a name, and keep it from expiring. Without NAME, list the snapshots.",
        "project before-agent",
        "project",
        "project before-agent --delete",
    )
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.add_argument("--revision", type=int, metavar="N", help="default: the newest")
    parser.flag("--delete", "delete the snapshot")
    asked = parser.read(arguments)
    if asked.name is None and (asked.delete or asked.revision is not None):
        parser.error("give the snapshot's NAME")
    with opened(asked.workspace) as workspace:
        if asked.name is None:
            listed, heading = workspace.snapshots.list(), "NAME REVISION TIME ACTOR"
            say_list(listed, _snapshot_row, heading, as_json=asked.json)
        elif asked.delete:
            workspace.snapshots.delete(asked.name)
            say_either(asked.json, {"deleted": asked.name}, f"Deleted the snapshot {asked.name}.")
        else:
            made = workspace.snapshots.create(asked.name, asked.revision)
            say_either(
                asked.json, made.json, f"The snapshot {made.name} is revision {made.revision}."
            )


def _snapshot_row(found: Snapshot) -> list[object]:
    return [found.name, found.revision, found.created_at, found.actor]
