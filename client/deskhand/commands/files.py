"""ls, cat and rm."""

import stat
from collections.abc import Iterable
from functools import partial

from deskhand.commands.connecting import opened
from deskhand.commands.endings import FAILED
from deskhand.commands.parsing import Parser
from deskhand.commands.printing import emit, relative, say_json, say_list, warn
from deskhand.errors import DeskhandError
from deskhand.records import Entry

_TYPE_BITS = {"file": stat.S_IFREG, "directory": stat.S_IFDIR, "symlink": stat.S_IFLNK}


def ls(arguments: list[str]) -> None:
    parser = Parser("ls", "List a directory.", "project", "project src -lR", "project --revision 3")
    parser.add_argument("path", nargs="?", default="", metavar="PATH", help="default: /workspace")
    parser.flag("-l --long", "with modes, sizes, times and the targets of links")
    parser.flag("-R --recursive", "everything below it")
    parser.add_argument("--revision", type=int, metavar="N", help="as it was then")
    asked = parser.read(arguments)
    with opened(asked.workspace) as workspace:
        files, where = workspace.files, {"path": asked.path, "revision": asked.revision}
        top = files.stat(**where, follow=asked.path.endswith("/"))
        entries: Iterable[Entry] = [top]
        if top.type == "directory":
            entries = files.find(**where) if asked.recursive else files.list(**where)
        row = partial(_row, top=top.path, is_long=asked.long)
        say_list(entries, row, as_json=asked.json)


def _row(entry: Entry, top: str, is_long: bool) -> list[object]:
    name = relative(entry.path.removeprefix(f"{top}/")) + "/" * (entry.type == "directory")
    if not is_long:
        return [name]
    mode = stat.filemode(_TYPE_BITS[entry.type] | int(entry.mode, 8))
    name += f" -> {entry.target}" if entry.target else ""
    return [mode, f"{entry.size:>10}", entry.mtime, name]


def cat(arguments: list[str]) -> int:
    examples = "project README.md", "project data.bin --revision 3 > data.bin"
    parser = Parser("cat", "Print files, byte for byte.", *examples, json=False)
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("--revision", type=int, metavar="N", help="as they were then")
    asked, code = parser.read(arguments), 0
    with opened(asked.workspace) as workspace:
        for path in asked.paths:
            try:
                for piece in workspace.files.stream(path, revision=asked.revision):
                    emit(piece)
            except DeskhandError as problem:
                code = _go_on_after(problem)
    return code


def rm(arguments: list[str]) -> int:
    description = "Delete files. Each path is a revision, which `deskhand undo` takes back."
    parser = Parser("rm", description, "project notes.txt", "project -r build")
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.flag("-r --recursive", "directories too, with what they hold")
    asked, code, deleted = parser.read(arguments), 0, []
    with opened(asked.workspace) as workspace:
        for path in asked.paths:
            try:
                deleted.append(workspace.files.delete(path, recursive=asked.recursive).json)
            except DeskhandError as problem:
                code = _go_on_after(problem)
    if asked.json:
        say_json(deleted)
    return code


def _go_on_after(problem: DeskhandError) -> int:
    """Unless it is about more than one path, as a wrong token is."""
    if not problem.path:
        raise problem
    warn(str(problem))
    return FAILED
