"""push and pull."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from deskhand.commands.bars import progress_bars
from deskhand.commands.connecting import opened
from deskhand.commands.endings import FAILED
from deskhand.commands.parsing import Parser
from deskhand.commands.printing import say, say_json, size_in_words, warn

if TYPE_CHECKING:
    from deskhand.folders import Report


def push(arguments: list[str]) -> int:
    parser = Parser(
        "push",
        "Copy what a folder holds, or one file, to a workspace. Only what differs is sent.",
        "project .",
        "project ./site public --delete --exclude .git --exclude '*.pyc'",
        "project report.pdf docs/",
    )
    parser.add_argument("local", metavar="LOCAL", help="a folder or a file")
    _add_path(parser)
    asked = _read(parser, arguments, "the workspace")
    from deskhand import folders

    return _transfer(folders.push, asked)


def pull(arguments: list[str]) -> int:
    parser = Parser(
        "pull",
        "Copy what a workspace's directory holds, or one file, as of one revision.\n"
        "Only what differs is fetched, and nothing outside LOCAL is written.",
        "project ./copy",
        "project dist ./dist --delete",
        "project report.pdf . --revision 12",
    )
    _add_path(parser)
    parser.add_argument("local", metavar="LOCAL", help="made if it is missing")
    parser.add_argument("--revision", type=int, metavar="N", help="default: the newest")
    asked = _read(parser, arguments, "LOCAL")
    from deskhand import folders

    return _transfer(folders.pull, asked, revision=asked.revision)


def _add_path(parser: Parser) -> None:
    help = "in the workspace (default: /workspace)"
    parser.add_argument("path", nargs="?", default="", metavar="PATH", help=help)


def _read(parser: Parser, arguments: list[str], target: str) -> Namespace:
    parser.flag("--delete", f"delete what only {target} has, unless it is excluded")
    parser.repeatable("--exclude", "GLOB", "leave it alone on both sides")
    parser.flag("-n --dry-run", "list what would change, and change nothing")
    parser.flag("-v --verbose", "list what changed")
    parser.flag("-q --quiet", "print only what went wrong")
    return parser.read(arguments)


def _transfer(copy: Callable[..., "Report"], asked: Namespace, **more: Any) -> int:
    more |= {"delete": asked.delete, "exclude": asked.exclude or (), "dry_run": asked.dry_run}
    with opened(asked.workspace) as workspace, progress_bars(not asked.quiet) as progress:
        report = copy(workspace, asked.local, asked.path, progress=progress, **more)
    for skip in report.skipped:
        if skip.is_failure or not asked.quiet:
            warn(f"Skipped {skip.path}: {skip.reason}")
    for path in report.conflicts:
        warn(f"Overwrote another writer's change to {path}.")
    if asked.json:
        say_json(asdict(report) | {"dry_run": asked.dry_run})
    elif not asked.quiet:
        _summarise(report, asked)
    return 0 if report.ok else FAILED


def _summarise(report: "Report", asked: Namespace) -> None:
    groups = {"added": report.added, "modified": report.modified, "deleted": report.deleted}
    if asked.verbose or asked.dry_run:
        verbs = {path: verb for verb, paths in groups.items() for path in paths}
        for path, verb in sorted(verbs.items()):
            say(f"{verb:<9} {path}")
    counts = [f"{len(paths)} {verb}" for verb, paths in groups.items() if paths]
    line = ", ".join([*(counts or ["Nothing to copy"]), f"{report.unchanged} unchanged"])
    line += f" ({size_in_words(report.size)} to copy)" if asked.dry_run and report.size else ""
    line += "." if report.revision is None else f". Revision {report.revision}."
    say(f"Dry run: {line}" if asked.dry_run else line)
