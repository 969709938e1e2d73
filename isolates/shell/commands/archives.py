"""tar and gzip, on the standard library's formats."""

import bz2  # noqa: F401  tarfile would import these too late, when no file can be opened.
import gzip
import io
import lzma
import tarfile
import zlib
from collections.abc import Iterator

from isolates.shell import patterns, times
from isolates.shell.commands.paths import inside, parent
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.link import Stat
from isolates.shell.process import Process
from isolates.shell.usage import Args, Options, command

_TAR = Options(
    "c|create x|extract t|list f|file= C|directory= z|gzip j|bzip2 J|xz v|verbose O|to-stdout "
    "exclude= strip-components="
)
_FORMAT_ERRORS = (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError)
_PIECE = 1 << 20


def _tar_arguments(raw: Args) -> Args:
    words = list(raw.operands)
    if words and not words[0].startswith("-"):  # The old style has no dash: tar czf NAME.
        letters, rest, words = words[0], words[1:], []
        for letter in letters:
            words += [f"-{letter}", *([rest.pop(0)] if letter in "fC" and rest else [])]
        words += rest
    args = _TAR.parse("tar", words)
    first = words.index(args.operands[0]) if args.operands else len(words)
    # These two apply only to the names after them.
    is_late = any(word.startswith(("-C", "--dir", "--exclude")) for word in words[first + 1 :])
    if sum(map(args.has, "cxt")) != 1 or len(args.all("C")) > 1 or (is_late and "c" in args):
        raise args.lacks("with this order or choice of options")
    if args.has("t") and args.has("v"):
        raise args.lacks("-tv")
    if any(name.startswith("/") or ".." in name.split("/") for name in args.operands):
        raise args.lacks("on a name with a leading / or with ..")
    return args


def _tar_inputs(raw: Args) -> list[str]:
    args = _tar_arguments(raw)
    return [] if "c" in args else [args.get("f", "-")]


def _is_excluded(args: Args, name: str) -> bool:
    parts = name.split("/")
    spans = ["/".join(parts[a:b]) for a in range(len(parts)) for b in range(a + 1, len(parts) + 1)]
    return any(patterns.wildcard(glob).fullmatch(s) for glob in args.all("exclude") for s in spans)


def _walk(p: Process, args: Args, name: str, stat: Stat) -> Iterator[tuple[str, Stat]]:
    if not _is_excluded(args, name):
        yield name, stat
        for child, found in p.files.scan(inside(args.get("C", "."), name)) if stat.is_dir else ():
            yield from _walk(p, args, inside(name, child), found)


def _member(p: Process, name: str, path: str, stat: Stat, seen: dict[int, str]) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.mode, member.mtime = stat.mode, stat.mtime_ns // times.SECOND
    member.uname = member.gname = "root"
    if stat.is_dir:
        member.type = tarfile.DIRTYPE
    elif stat.is_link:
        member.type, member.linkname = tarfile.SYMTYPE, p.files.call("readlink", path)
    elif stat.links > 1 and seen.setdefault(stat.ino, name) != name:
        member.type, member.linkname = tarfile.LNKTYPE, seen[stat.ino]
    else:
        member.size = stat.size
    return member


async def _create(p: Process, args: Args) -> None:
    if not args.operands:
        raise Failure("Cowardly refusing to create an empty archive")
    target = "/dev/stdout" if args.get("f", "-") == "-" else args.get("f")
    p.save(target)
    itself = None if target.startswith("/dev/") else p.files.stat(target).ino
    packing = {"z": "gz", "j": "bz2", "J": "xz"}.get(args.last_of(*"zjJ"), "")
    buffer, seen = io.BytesIO(), dict[int, str]()

    async def flush() -> None:
        p.save(target, buffer.getvalue(), append=True)
        buffer.seek(buffer.truncate(0))
        await p.drain()

    with tarfile.open(None, f"w|{packing}", buffer, format=tarfile.GNU_FORMAT) as archive:  # type: ignore[call-overload]
        for top in args.operands:
            with p.continue_on_error():
                found = p.files.stat(inside(args.get("C", "."), top), follow=False)
                for name, stat in _walk(p, args, top.rstrip("/"), found):
                    if stat.ino == itself:
                        p.warn(f"{name}: file is the archive; not dumped")
                        continue
                    member = _member(p, name, path := inside(args.get("C", "."), name), stat, seen)
                    archive.addfile(member, io.BytesIO(p.files.read(path)) if member.size else None)
                    if "v" in args:
                        p.write(_listed(member), 2 if target == "/dev/stdout" else 1)
                    if buffer.tell() > _PIECE:
                        await flush()
    await flush()


def _listed(member: tarfile.TarInfo) -> bytes:
    if not member.name.isprintable() or "\\" in member.name:
        raise Unsupported("a listing of names that GNU tar would escape")
    return f"{member.name}{'/' * member.isdir()}\n".encode()


def _destination(args: Args, name: str) -> str | None:
    parts = [part for part in name.split("/") if part]
    if ".." in parts:
        raise Unsupported("`tar` on a member with .. in its name")
    parts = parts[args.number("strip-components") :]
    return inside(args.get("C", "."), "/".join(parts)) if parts else None


def _extract(p: Process, args: Args, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
    files, path = p.files, _destination(args, member.name)
    if "O" in args or path is None:
        p.write(_content(archive, member).read() if path and member.isfile() else b"")
        return
    files.make_directories(parent(path))
    there = files.try_stat(path, follow=False)
    if there and not (there.is_dir and member.isdir()):
        files.remove(path, there)
    if member.isdir():
        files.make_directories(path)
    elif member.issym():
        files.symlink(member.linkname, path)
    elif member.islnk():
        files.call_on_two("link", _destination(args, member.linkname) or "", path)
    elif member.isfile():
        files.write(path, b"", member.mode)
        content = _content(archive, member)
        while piece := content.read(_PIECE):
            files.append(path, piece)
    else:
        raise Unsupported("`tar` on devices and FIFOs")
    _set_metadata(p, path, member)


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> io.BufferedIOBase:
    return archive.extractfile(member)  # type: ignore[return-value]


def _set_metadata(p: Process, path: str, member: tarfile.TarInfo) -> None:
    if member.isdir():
        p.files.call("chmod", path, member.mode)
    p.files.call("utime", path, min(max(int(member.mtime), 0), 1 << 33) * times.SECOND, False)


async def _unpack(p: Process, args: Args) -> None:
    wanted = {name.rstrip("/"): False for name in args.operands}
    data, directories = await p.read(args.get("f", "-")), []
    p.files.scan(args.get("C", "."))
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in archive:
                tops = [n for n in wanted if member.name == n or member.name.startswith(f"{n}/")]
                if (wanted and not tops) or _is_excluded(args, member.name):
                    continue
                wanted |= dict.fromkeys(tops, True)
                if args.has("t", "v"):
                    p.write(_listed(member), 2 if "O" in args else 1)
                if "x" in args:
                    with p.continue_on_error():
                        _extract(p, args, archive, member)
                        directories += [member] * (member.isdir() and "O" not in args)
    except _FORMAT_ERRORS:
        raise Failure("This does not look like a whole tar archive") from None
    for member in directories:  # Filling them has changed their times.
        if path := _destination(args, member.name):
            _set_metadata(p, path, member)
    for name in (name for name, is_found in wanted.items() if not is_found):
        p.fail(Failure(f"{name}: Not found in archive"))


@command("tar", None, _tar_inputs, error_status=2)
async def tar(p: Process) -> None:
    args = _tar_arguments(p.args)
    await (_create if "c" in args else _unpack)(p, args)


def _converted(p: Process, path: str, data: bytes, unpacks: bool, stat: Stat | None) -> bytes:
    if unpacks:
        try:
            return gzip.decompress(data or b"?")
        except _FORMAT_ERRORS:
            if "f" in p.args:
                raise p.args.lacks("-f on what is not gzip") from None
            raise Failure(f"{path}: not in gzip format, or cut short") from None
    buffer, is_named = io.BytesIO(), stat and "n" not in p.args
    level = int(p.args.last_of(*"123456789") or 6)
    name = path.encode(errors="surrogateescape") if is_named else b""
    moment = stat.mtime_ns // times.SECOND % (1 << 32) if stat and is_named else 0
    with gzip.GzipFile(name, "wb", level, buffer, moment) as packer:
        packer.write(data)
    return buffer.getvalue()[:9] + b"\3" + buffer.getvalue()[10:]  # Byte 9 says "made on Unix".


async def _gzip_one(p: Process, path: str) -> None:
    args, unpacks = p.args, p.args.name != "gzip" or p.args.has("d", "t")
    is_stream = path == "-" or path.startswith("/dev/")
    if unpacks and not is_stream and not p.files.try_stat(path) and p.files.try_stat(f"{path}.gz"):
        path += ".gz"
    to_stdout = is_stream or args.has("c", "t") or args.name == "zcat"
    stat = None if is_stream else p.files.stat(path, follow=to_stdout)
    is_packed = path.endswith((".gz", ".tgz"))
    if stat and not (stat.is_file and (to_stdout or (stat.links == 1 and is_packed == unpacks))):
        raise args.lacks(f"on {path}, which GNU's would skip")
    result = _converted(p, path, await p.read(path), unpacks, stat)
    if to_stdout or not stat:
        p.write(b"" if "t" in args else result)
        return
    target = (
        (path[:-4] + ".tar" if path.endswith(".tgz") else path[:-3]) if unpacks else f"{path}.gz"
    )
    if p.files.try_stat(target, follow=False):
        if "f" not in args:
            raise Failure(f"{target} already exists; not overwritten", 2)
        p.files.call("unlink", target)
    p.files.write(target, result, stat.mode)
    p.files.call("utime", target, stat.mtime_ns, True)
    if "k" not in args:
        p.files.call("unlink", path)


@command(
    "gzip gunzip zcat",
    "c|stdout d|decompress k|keep f|force n|no-name t|test 1|fast 6 9|best",
)
async def gzip_(p: Process) -> None:
    for path in p.inputs:
        with p.continue_on_error():
            await _gzip_one(p, path)
