"""cp, mv and ln."""

import posixpath

from isolates.shell import modes
from isolates.shell.commands.entries import quoted
from isolates.shell.commands.paths import canonical, inside, last_name, parent, required
from isolates.shell.errors import Failure, FileError
from isolates.shell.link import Files, Stat
from isolates.shell.process import Process
from isolates.shell.usage import command, no_input

_SHARED = "f|force v|verbose t|target-directory= T|no-target-directory"


def _pairs(p: Process, follow: bool = True) -> list[tuple[str, str]]:
    """Returns each source with the whole path that it is to have."""
    words = required(p, 1 if "t" in p.args else 2)
    sources, target = (words, p.args.get("t")) if "t" in p.args else (words[:-1], words[-1])
    if "T" not in p.args and p.files.is_dir(target, follow):
        keep = (lambda path: path.lstrip("/")) if "parents" in p.args else last_name
        if len({*map(keep, sources)}) < len(sources):
            raise p.args.lacks("with two sources of one name")
        return [(source, inside(target, keep(source))) for source in sources]
    if len(sources) > 1 or p.args.has("t", "parents"):
        raise Failure(f"target '{target}' is not a directory")
    return [(sources[0], target)]


def _check_distinct(source: str, stat: Stat, target: str, there: Stat | None) -> None:
    if there and there.ino == stat.ino:
        raise Failure(f"'{source}' and '{target}' are the same file")


class _Copier:
    def __init__(self, p: Process, flags: set[str]) -> None:
        self._p, self._files, self._flags = p, p.files, flags
        self._linked: dict[int, str] = {}  # This records where each file with several names went.

    def copy(self, source: str, stat: Stat, target: str, depth: int = 0) -> None:
        files, flags = self._files, self._flags
        there = files.try_stat(target, follow=stat.is_file)
        _check_distinct(source, stat, target, there)
        if there and there.is_dir != stat.is_dir:
            raise Failure(f"cannot overwrite '{target}' with '{source}'")
        if there and not stat.is_dir:
            if "n" in flags or ("u" in flags and there.mtime_ns >= stat.mtime_ns):
                return
        elif not there and files.try_stat(target, follow=False):
            raise Failure(f"not writing through dangling symlink '{target}'")
        if "v" in flags and not (there and stat.is_dir):
            self._p.print(f"{quoted(self._p, source)} -> {quoted(self._p, target)}")
        mode = stat.mode & 0o777 & ~modes.UMASK
        if stat.is_dir:
            self._directory(source, target, None if there else mode, depth)
        elif stat.is_link or ("a" in flags and stat.ino in self._linked):
            if there:
                files.call("unlink", target)
            if stat.is_link:
                files.symlink(files.call("readlink", source), target)
            else:
                files.call_on_two("link", self._linked[stat.ino], target)
        elif not stat.is_file:
            files.write(target)
        elif target != "/dev/null":
            files.call_on_two("copy", source, target, mode)
            self._linked[stat.ino] = target
        if flags & {"p", "a"}:
            if not stat.is_link:
                files.call("chmod", target, stat.mode)
            files.call("utime", target, stat.mtime_ns, not stat.is_link)

    def _directory(self, source: str, target: str, mode: int | None, depth: int) -> None:
        files = self._files
        if depth > 200 or (not depth and _is_within(files, target, source)):
            raise self._p.args.lacks("of a directory into itself")
        children = files.scan(source)
        if mode is not None:
            files.call("mkdir", target, mode)
        for name, child in children:
            with self._p.continue_on_error():
                path = inside(source, name)
                child = files.stat(path) if child.is_link and "L" in self._flags else child
                self.copy(path, child, inside(target, name), depth + 1)


def _is_within(files: Files, path: str, directory: str) -> bool:
    return canonical(files, path, "none").startswith(canonical(files, directory, "all") + "/")


@command(
    "cp",
    f"{_SHARED} r|R|recursive a|archive p n|no-clobber u|update L|dereference P|d parents",
    no_input,
)
async def cp(p: Process) -> None:
    flags = {name for name, _ in p.args.given}
    is_recursive = p.args.has("r", "a")
    copier = _Copier(p, flags)
    for source, target in _pairs(p):
        with p.continue_on_error():
            stat = p.files.stat(source, follow="L" in flags or not (is_recursive or "P" in flags))
            if stat.is_dir and not is_recursive:
                raise Failure(f"-r not specified; omitting directory '{source}'")
            if "parents" in flags:
                p.files.make_directories(parent(target))
            copier.copy(source, stat, target)


def _move(p: Process, source: str, stat: Stat, target: str) -> None:
    try:
        p.files.call_on_two("rename", source, target)
    except FileError as error:
        if error.code != "EXDEV":
            raise
        if there := p.files.try_stat(target, follow=False):
            p.files.remove(target, there)
        before = p.status
        _Copier(p, {"a"}).copy(source, stat, target)
        if p.status == before:
            p.files.remove(source, stat, recursive=True)


@command("mv", f"{_SHARED} n|no-clobber", no_input)
async def mv(p: Process) -> None:
    for source, target in _pairs(p):
        with p.continue_on_error():
            stat, there = p.files.stat(source, follow=False), p.files.try_stat(target, follow=False)
            if there and p.args.last_of("n", "f") == "n":
                continue
            if last_name(source) in (".", ".."):
                raise FileError("EBUSY", source)
            _check_distinct(source, stat, target, there)
            if stat.is_link and there and not there.is_link:
                _check_distinct(source, p.files.try_stat(source) or stat, target, there)
            _move(p, source, stat, target)
            if "v" in p.args:
                p.print(f"renamed {quoted(p, source)} -> {quoted(p, target)}")


@command("ln", f"{_SHARED} s|symbolic n|no-dereference r|relative", no_input)
async def ln(p: Process) -> None:
    args, files = p.args, p.files
    if len(args.operands) == 1 and "t" not in args:
        args.operands.append(".")
    for source, target in _pairs(p, follow="n" not in args):
        with p.continue_on_error():
            there = files.try_stat(target, follow=False)
            if "s" not in args:
                _check_distinct(source, files.stat(source, follow=False), target, there)
            elif there and "f" in args and not there.is_link and not source.startswith("/"):
                _check_distinct(
                    source, files.try_stat(source) or there._replace(ino=0), target, there
                )
            if "r" in args:
                ends = (canonical(files, path, "none") for path in (source, parent(target)))
                source = posixpath.relpath(*ends)
            if there and "f" in args:
                files.call("unlink", target)
            if "s" in args:
                files.symlink(source, target)
            else:
                files.call_on_two("link", source, target)
            if "v" in args:
                p.print(f"{quoted(p, target)} {'->' if 's' in args else '=>'} {quoted(p, source)}")
