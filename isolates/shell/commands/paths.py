"""Commands that work out paths: basename, dirname, readlink and realpath."""

import posixpath

from isolates.shell.errors import Failure, FileError
from isolates.shell.link import Files
from isolates.shell.process import Process
from isolates.shell.usage import command, no_input


def last_name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2] or path[:1]


def parent(path: str) -> str:
    head, slash, _ = path.rstrip("/").rpartition("/")
    return head.rstrip("/") or ("/" if slash or path[:1] == "/" else ".")


def inside(directory: str, name: str) -> str:
    return f"{directory}{name}" if directory.endswith("/") else f"{directory}/{name}"


def required(p: Process, least: int = 1) -> list[str]:
    if len(p.args.operands) < least:
        raise Failure("missing operand")
    return p.args.operands


@command("basename", "a|multiple s|suffix=", no_input, in_order=True)
async def basename(p: Process) -> None:
    paths, suffix = required(p), p.args.get("s")
    if not p.args.given:
        if len(paths) > 2:
            raise Failure(f"extra operand '{paths[2]}'")
        paths, suffix = paths[:1], "".join(paths[1:])
    for name in map(last_name, paths):
        p.print(name.removesuffix(suffix) or name)


@command("dirname", "", no_input)
async def dirname(p: Process) -> None:
    for path in required(p):
        p.print(parent(path))


def canonical(files: Files, path: str, must_exist: str) -> str:
    """`must_exist` is "all", "parent" or "none"."""
    if files.absolute(path).strip("/") == "":
        return "/"
    if must_exist == "all":
        files.stat(path)
    try:
        resolved: str = files.call("realpath", path)
    except FileError:
        if must_exist != "none" or parent(path) == path:
            raise
        return posixpath.normpath(inside(canonical(files, parent(path), "none"), last_name(path)))
    if must_exist == "parent" and parent(resolved) != "/":
        files.stat(parent(resolved))
    return resolved


_EXISTENCE = {"e": "all", "m": "none"}


@command("readlink", "f|canonicalize e m n|no-newline", no_input)
async def readlink(p: Process) -> None:
    mode = p.args.last_of("f", "e", "m")
    end = "" if "n" in p.args and len(p.args.operands) == 1 else "\n"
    for path in required(p):
        try:
            if mode:
                p.print(canonical(p.files, path, _EXISTENCE.get(mode, "parent")), end)
            else:
                p.print(p.files.call("readlink", path), end)
        except FileError:
            p.status = 1


@command("realpath", "e m s|no-symlinks relative-to=", no_input)
async def realpath(p: Process) -> None:
    def resolve(path: str) -> str:
        resolved = canonical(p.files, path, _EXISTENCE.get(p.args.last_of("e", "m"), "parent"))
        return posixpath.normpath(p.files.absolute(path)) if "s" in p.args else resolved

    base = resolve(p.args.get("relative-to")) if "relative-to" in p.args else None
    for path in required(p):
        with p.continue_on_error():
            p.print(posixpath.relpath(resolve(path), base) if base else resolve(path))
