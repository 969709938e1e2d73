"""undo, apply, restore and merge."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

from deskhand.commands.connecting import opened
from deskhand.commands.history import show
from deskhand.commands.parsing import Parser, number_or_name
from deskhand.commands.printing import changes_in_words, say_result, some_paths, warn_of_paths
from deskhand.errors import Conflict, error
from deskhand.records import Committed


def undo(arguments: list[str]) -> None:
    parser = Parser(
        "undo",
        "Take back one revision or one command's changes; by default, the newest revision that\n"
        "no background job made.\n"
        "Later work on other lines is kept. An undo is a revision, and can be undone.",
        "project",
        "project 7 --path src/app.py",
        "project build-7 --on-conflict skip --dry-run",
    )
    parser.add_argument("what", nargs="?", type=number_or_name, metavar="REVISION|EXECUTION")
    args = _read(parser, arguments)
    with opened(args.workspace) as workspace:
        what = args.what
        if what is None:
            what = next((one.revision for one in workspace.revisions(jobs=False, limit=1)), 0)
        if not what:
            raise error("EINVAL", "There is nothing to undo in revision 0.")
        _replay(partial(workspace.undo, what, args.path), args)


def apply(arguments: list[str]) -> None:
    description = "Commit what `deskhand exec --commit never` or `on_success` held back."
    parser = Parser("apply", description, "project trial", "project trial --path src")
    parser.add_argument("id", metavar="EXECUTION")
    args = _read(parser, arguments)
    with opened(args.workspace) as workspace:
        _replay(partial(workspace.execution(args.id).apply, args.path), args)


def restore(arguments: list[str]) -> None:
    description = "Make the tree, or one path, exactly as it was. This is a new revision."
    parser = Parser("restore", description, "project before-agent", "project 7 --path src")
    parser.add_argument("state", type=number_or_name, metavar="REVISION|SNAPSHOT")
    parser.add_argument("--path", help="only this, and what is below it")
    parser.flag("-n --dry-run", "count what would change, and change nothing")
    args = parser.read(arguments)
    with opened(args.workspace) as workspace:
        _report(workspace.restore(args.state, args.path, dry_run=args.dry_run), args)


def merge(arguments: list[str]) -> None:
    parser = Parser(
        "merge",
        "Bring what is new in a fork into its parent, or in the parent into a fork.\n"
        "Text is merged line by line. It is one revision, and can be undone.",
        "project experiment --diff",
        "project experiment",
        "experiment project --on-conflict skip",
    )
    parser.add_argument("source", metavar="SOURCE", help="a fork of WORKSPACE, or its parent")
    parser.add_argument("--revision", type=int, metavar="N", help="of SOURCE; default: its newest")
    parser.flag("--diff", "a dry run that also shows the changes")
    args = _read(parser, arguments, has_paths=False)
    args.dry_run |= args.diff
    with opened(args.workspace) as workspace:
        if args.diff and not args.json:
            show(workspace.merge_diff(args.source, args.revision, text=True))
        _replay(partial(workspace.merge, args.source, args.revision), args, "Both have changed")


def _read(parser: Parser, arguments: list[str], *, has_paths: bool = True) -> Namespace:
    if has_paths:
        parser.repeatable("--path", "PATH", "only this, and what is below it")
    choices, help = ("fail", "skip", "overwrite"), "for paths that clash (default: fail)"
    parser.add_argument("--on-conflict", choices=choices, default="fail", help=help)
    parser.flag("-n --dry-run", "count what would change, and change nothing")
    return parser.read(arguments)


def _replay(
    act: Callable[..., Committed], args: Namespace, who: str = "Later work changed"
) -> None:
    try:
        _report(act(on_conflict=args.on_conflict, dry_run=args.dry_run), args)
    except Conflict as problem:
        advice = "--on-conflict skip or overwrite."
        if uncertain := problem.details.get("uncertain"):
            cause = f"Another's work may be mixed in at {some_paths(uncertain)}. Pass --path, or"
        elif clashes := problem.details.get("paths"):
            cause = f"{who} {some_paths(clashes)}. Pass"
        else:
            raise
        raise error(problem.code, f"{cause} {advice}") from None


def _report(committed: Committed, args: Namespace) -> None:
    words = changes_in_words(committed.changes)
    if args.dry_run:
        sentence = f"Dry run: {words}."
    elif committed.revision is None:
        sentence = "Nothing changed."
    else:
        sentence = f"Revision {committed.revision}: {words}."
    if not args.json:
        warn_of_paths(committed, is_dry=args.dry_run)
    say_result(args.json, committed.json, sentence)
