"""ls, cat and rm."""

import stat
import sys
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from deskhand.commands.connecting import opened
from deskhand.commands.exits import FAILED
from deskhand.commands.parsing import Parser
from deskhand.commands.printing import emit, relative, say_json, say_list, warn
from deskhand.errors import DeskhandError
from deskhand.records import Entry

if TYPE_CHECKING:
    from deskhand.files import Files

_TYPE_BITS = {"file": stat.S_IFREG, "directory": stat.S_IFDIR, "symlink": stat.S_IFLNK}


def ls(arguments: list[str]) -> None:
    parser = Parser("ls", "List a directory.", "project", "project src -lR", "project --revision 3")
    parser.add_argument("path", nargs="?", default="", metavar="PATH", help="default: /workspace")
    parser.flag("-l --long", "with modes, sizes, times and the targets of links")
    parser.flag("-R --recursive", "everything below it")
    parser.add_argument("--revision", type=int, metavar="N", help="as it was then")
    args = parser.read(arguments)
    with opened(args.workspace) as workspace:
        files, where = workspace.files, {"path": args.path, "revision": args.revision}
        top = files.stat(**where, follow=args.path.endswith("/"))
        entries: Iterable[Entry] = [top]
        if top.type == "directory":
            entries = files.find(**where) if args.recursive else files.list(**where)
        row = partial(_row, top=top.path, is_long=args.long)
        say_list(entries, row, as_json=args.json)


def _row(entry: Entry, top: str, is_long: bool) -> list[object]:
    name = relative(entry.path.removeprefix(f"{top}/")) + "/" * (entry.type == "directory")
    if not is_long:
        return [name]
    mode = stat.filemode(_TYPE_BITS[entry.type] | int(entry.mode, 8))
    name += f" -> {entry.target}" if entry.target else ""
    return [mode, f"{entry.size:>10}", entry.mtime, name]


def cat(arguments: list[str]) -> int:
    description = "Print files, byte for byte. On a terminal, text is decoded from its encoding."
    examples = "project README.md", "project data.bin --revision 3 > data.bin"
    parser = Parser("cat", description, *examples, "project old.csv --text > new.csv", json=False)
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("--revision", type=int, metavar="N", help="as they were then")
    parser.flag("--text", "decode text and print it as UTF-8, also to a file or a pipe")
    parser.add_argument("--encoding", metavar="NAME", help="as --text, without guessing")
    args, code = parser.read(arguments), 0
    with opened(args.workspace) as workspace:
        for path in args.paths:
            try:
                if args.text or args.encoding or sys.stdout.isatty():
                    code |= _print_text(workspace.files, path, args.encoding, args.revision)
                else:
                    _print_bytes(workspace.files, path, args.revision)
            except DeskhandError as problem:
                code = _report_path_error(problem)
    return code


def _print_bytes(files: "Files", path: str, revision: int | None) -> None:
    for piece in files.stream(path, revision=revision):
        emit(piece)


def _print_text(files: "Files", path: str, encoding: str | None, revision: int | None) -> int:
    found = files.encoding(path, encoding, revision=revision)
    if found.encoding in (None, "UTF-8"):
        _print_bytes(files, path, found.revision)
        return 0
    warn(f"{path}: {found.notice}{' --encoding chooses another.' * found.guessed}")
    is_damaged = False
    for text in found.decode(files.stream(path, revision=found.revision), "replace"):
        is_damaged |= "\ufffd" in text
        emit(text.encode())
    if is_damaged:
        warn(f"{path}: Bytes that are not valid {found.encoding} were printed as U+FFFD.")
    return FAILED * is_damaged


def rm(arguments: list[str]) -> int:
    description = "Delete files. Each path is a revision, which `deskhand undo` takes back."
    parser = Parser("rm", description, "project notes.txt", "project -r build")
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.flag("-r --recursive", "directories too, with what they hold")
    args, code, deleted = parser.read(arguments), 0, []
    with opened(args.workspace) as workspace:
        for path in args.paths:
            try:
                deleted.append(workspace.files.delete(path, recursive=args.recursive).json)
            except DeskhandError as problem:
                code = _report_path_error(problem)
    if args.json:
        say_json(deleted)
    return code


def _report_path_error(problem: DeskhandError) -> int:
    """Reports an error about one path. Any other, such as a wrong token, is raised."""
    if not problem.path:
        raise problem
    warn(str(problem))
    return FAILED
