"""log, diff and snapshot."""

import sys
from collections.abc import Iterable
from functools import partial
from operator import attrgetter

from deskhand.commands.connecting import opened
from deskhand.commands.parsing import Parser, number_or_name
from deskhand.commands.printing import (
    changes_in_words,
    emit,
    printable,
    relative,
    say,
    say_list,
    say_result,
    warn,
)
from deskhand.records import Difference, Revision


def log(arguments: list[str]) -> None:
    parser = Parser("log", "List revisions, newest first.", "project", "project src/app.py -n all")
    parser.add_argument("path", nargs="?", metavar="PATH", help="only those that changed it")
    parser.flag("--no-jobs", "leave out those of background jobs")
    parser.limit(50)
    args = parser.read(arguments)
    with opened(args.workspace) as workspace:
        revisions = workspace.revisions(args.path, jobs=not args.no_jobs, limit=args.limit)
        say_list(revisions, _revision_row, "REVISION TIME ACTOR OPERATION WHAT", as_json=args.json)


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
    parser.flag("--all", "also show the paths that .gitignore covers, as --json does")
    args = parser.read(arguments)
    if args.what is not None and (args.old, args.new) != (None, None):
        parser.error("give either REVISION or EXECUTION, or --from and --to")
    if args.held and not isinstance(args.what, str):
        parser.error("--held needs an EXECUTION")
    with opened(args.workspace) as workspace:
        if isinstance(args.what, str):
            execution = workspace.execution(args.what)
            differences = partial(execution.diff, held=args.held)
            patch = partial(execution.patch, held=args.held)
        else:
            new = args.new if args.what is None else args.what
            span = args.old, new
            differences, patch = partial(workspace.diff, *span), partial(workspace.patch, *span)
        chosen = {"path": args.path, "ignored": args.all or args.json}
        if args.json or args.names:
            found = differences(patches=not args.names, **chosen)
            say_list(found, _difference_row, as_json=args.json)
        elif sys.stdout.isatty():
            show(differences(text=True, **chosen))
        else:
            for piece in patch(**chosen):
                emit(piece)
        every = () if chosen["ignored"] else differences(path=args.path, patches=False)
        if count := sum(bool(one.ignored) for one in every):
            warn(f"Left out {count} ignored path{'s' * (count > 1)}. --all shows everything.")


def _difference_row(found: Difference) -> list[object]:
    names = [relative(path) for path in (found.old_path, found.path) if path]
    return [found.change, " -> ".join(dict.fromkeys(names))]


def show(differences: Iterable[Difference]) -> None:
    """Escapes control characters, so that no escape sequence can hide a line from a reviewer."""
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
    args = parser.read(arguments)
    if args.name is None and (args.delete or args.revision is not None):
        parser.error("give the snapshot's NAME")
    with opened(args.workspace) as workspace:
        if args.name is None:
            row = attrgetter("name", "revision", "created_at", "actor")
            say_list(workspace.snapshots.list(), row, "NAME REVISION TIME ACTOR", as_json=args.json)
        elif args.delete:
            workspace.snapshots.delete(args.name)
            say_result(args.json, {"deleted": args.name}, f"Deleted the snapshot {args.name}.")
        else:
            made = workspace.snapshots.create(args.name, args.revision)
            sentence = f"The snapshot {made.name} is revision {made.revision}."
            say_result(args.json, made.json, sentence)
