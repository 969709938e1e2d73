"""push, pull and unpack."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from deskhand.commands.connecting import opened
from deskhand.commands.exits import FAILED
from deskhand.commands.parsing import Parser
from deskhand.commands.printing import relative, say, say_json, size_in_words, warn

if TYPE_CHECKING:
    from deskhand.folders import Progress, Report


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
    args = _read(parser, arguments, "the workspace")
    from deskhand import folders

    return _transfer(folders.push, args)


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
    args = _read(parser, arguments, "LOCAL")
    from deskhand import folders

    return _transfer(folders.pull, args, revision=args.revision)


def unpack(arguments: list[str]) -> None:
    parser = Parser(
        "unpack",
        "Unpack a zip or tar file into a workspace, as one revision or not at all.\n"
        "A tar file may be compressed with gzip, bzip2, xz or zstd.",
        "project site.zip public --replace",
        "project scans.zip --encoding Shift_JIS",
        "project - < sources.tar.xz",
    )
    parser.add_argument("archive", metavar="ARCHIVE", help="a local file, or - for stdin")
    _add_path(parser)
    parser.flag("--replace", "empty PATH first")
    help = "of names that are not UTF-8; `binary` keeps their bytes"
    parser.add_argument("--encoding", metavar="NAME", help=help)
    parser.flag("--keep-mac-metadata", "store __MACOSX and AppleDouble ._ files too")
    args = parser.read(arguments)
    options = {name: getattr(args, name) for name in ("replace", "encoding", "keep_mac_metadata")}
    with (
        nullcontext(sys.stdin.buffer) if args.archive == "-" else open(args.archive, "rb") as file,
        opened(args.workspace) as workspace,
    ):
        imported = workspace.files.unpack(file, args.path, **options)
    for skip in imported.skipped:
        warn(f"Skipped {relative(skip.path)}: {skip.reason}")
    for conflict in imported.conflicts:
        warn(f"Overwrote another writer's change to {relative(conflict.path)}.")
    if args.json:
        say_json(imported.json)
    else:
        say(f"Unpacked. Revision {imported.revision}.")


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


def _transfer(copy: Callable[..., "Report"], args: Namespace, **more: Any) -> int:
    more |= {"delete": args.delete, "exclude": args.exclude or (), "dry_run": args.dry_run}
    with opened(args.workspace) as workspace, _progress_bars(not args.quiet) as progress:
        report = copy(workspace, args.local, args.path, progress=progress, **more)
    for skip in report.skipped:
        if skip.is_failure or not args.quiet:
            warn(f"Skipped {skip.path}: {skip.reason}")
    for path in report.conflicts:
        warn(f"Overwrote another writer's change to {path}.")
    if args.json:
        say_json(asdict(report) | {"dry_run": args.dry_run})
    elif not args.quiet:
        _summarise(report, args)
    return 0 if report.ok else FAILED


def _summarise(report: "Report", args: Namespace) -> None:
    groups = {"added": report.added, "modified": report.modified, "deleted": report.deleted}
    if args.verbose or args.dry_run:
        verbs = {path: verb for verb, paths in groups.items() for path in paths}
        for path, verb in sorted(verbs.items()):
            say(f"{verb:<9} {path}")
    counts = [f"{len(paths)} {verb}" for verb, paths in groups.items() if paths]
    line = ", ".join([*(counts or ["Nothing to copy"]), f"{report.unchanged} unchanged"])
    line += f" ({size_in_words(report.size)} to copy)" if args.dry_run and report.size else ""
    line += "." if report.revision is None else f". Revision {report.revision}."
    say(f"Dry run: {line}" if args.dry_run else line)


@contextmanager
def _progress_bars(is_wanted: bool) -> Iterator["Progress | None"]:
    """Shows progress only on a terminal."""
    if not (is_wanted and sys.stderr.isatty()):
        yield None
        return
    from tqdm import tqdm

    bar: Any = None

    def show(stage: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is None or bar.desc != stage or done < bar.n:
            shown.close()
            units: Any = {"unit": "B", "unit_scale": True, "unit_divisor": 1024}
            bar = shown.enter_context(tqdm(desc=stage, total=total, leave=False, **units))
        bar.update(done - bar.n)

    with ExitStack() as shown:
        yield show
