"""A layer is a zstd-compressed tar file with whiteouts, as in an OCI image.

Ours follow a stricter rule, which every reader and writer checks: each path comes once, after its
directory. No link can then lie above a path, so unpacking needs no other guard.
"""

import os
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import zstandard

from computerd.inside.system import (
    DIRECTORY,
    FIFO,
    FILE,
    GONE,
    LINK,
    LONGEST_PATH,
    OPAQUE,
    SYMLINK,
    WHITEOUT,
)
from primitives.errors import DeskhandError

PIECE_BYTES = 1 << 20
_ENTRY_BYTES = 512
_OPAQUE_MARK = f"{WHITEOUT}{WHITEOUT}.opq"
_TYPES = {
    FILE: tarfile.REGTYPE,
    DIRECTORY: tarfile.DIRTYPE,
    SYMLINK: tarfile.SYMTYPE,
    LINK: tarfile.LNKTYPE,
    FIFO: tarfile.FIFOTYPE,
}
_KINDS = {tar_type: kind for kind, tar_type in _TYPES.items()}


class Entry(NamedTuple):
    path: str  # It is relative to the container's root.
    kind: str
    mode: int = 0
    uid: int = 0
    gid: int = 0
    mtime: int = 0
    size: int = 0
    target: str = ""  # A hard link's is the path of an earlier file.

    @property
    def is_dir(self) -> bool:
        return self.kind in (DIRECTORY, OPAQUE)

    @property
    def parent(self) -> str:
        return self.path.rpartition("/")[0]


Member = tuple[Entry, IO[bytes] | None]  # A file's contents must be read before the next member.


class Layer(NamedTuple):
    id: str
    size: int  # This is what `size_of` gives for its entries.
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    @classmethod
    def in_file(cls, path: Path, entries: Iterable[Entry]) -> "Layer":
        return cls("", size_of(entries), lambda: path.open("rb"))

    def members(self) -> Iterator[Member]:
        size = 0
        with self.open() as file:
            for member in read(file):
                size += size_of(member[:1])
                yield member
        if size != self.size:
            raise _damaged("its end is missing")


def size_of(entries: Iterable[Entry]) -> int:
    """Returns what they count toward a quota."""
    return sum(_ENTRY_BYTES + entry.size for entry in entries)


def _damaged(why: str) -> DeskhandError:
    return DeskhandError("EIO", f"A layer of system files is damaged: {why}.")


def checked(members: Iterable[Member]) -> Iterator[Member]:
    kinds = {"": DIRECTORY}
    for entry, contents in members:
        name = entry.path.rpartition("/")[2]
        is_sound = (
            entry.kind in (*_TYPES, OPAQUE, GONE)
            and entry.path not in kinds
            and kinds.get(entry.parent) in (DIRECTORY, OPAQUE)
            and name not in ("", ".", "..")
            and not name.startswith(WHITEOUT)
            and not entry.path.startswith("/")
            and "\0" not in entry.path + entry.target
            and len(os.fsencode(entry.path)) <= LONGEST_PATH
            and bool(entry.target) == (entry.kind in (LINK, SYMLINK))
            and (entry.kind != LINK or kinds.get(entry.target) == FILE)
            and (entry.size >= 0 if entry.kind == FILE else not entry.size)
            and 0 <= entry.mode <= 0o7777
            and all(0 <= number < 1 << 32 for number in (entry.uid, entry.gid, entry.mtime))
        )
        if not is_sound:
            raise _damaged(f"it holds {entry.path[:200]!r} where that cannot be")
        kinds[entry.path] = entry.kind
        yield entry, contents


def write_tar(file: IO[bytes], members: Iterable[Member]) -> list[Entry]:
    """Returns the entries. The file needs only `write` and `tell`."""
    written = []
    with tarfile.TarFile(
        fileobj=file, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8", copybufsize=PIECE_BYTES
    ) as tar:
        for entry, contents in checked(members):
            above, slash, name = entry.path.rpartition("/")
            info = tarfile.TarInfo(above + slash + WHITEOUT * (entry.kind == GONE) + name)
            info.type = tarfile.DIRTYPE if entry.is_dir else _TYPES.get(entry.kind, tarfile.REGTYPE)
            info.mode, info.uid, info.gid, info.mtime, info.size, info.linkname = entry[2:]
            tar.addfile(info, contents)
            if entry.kind == OPAQUE:
                tar.addfile(tarfile.TarInfo(f"{entry.path}/{_OPAQUE_MARK}"))
            written.append(entry)
    return written


def write(file: IO[bytes], members: Iterable[Member]) -> list[Entry]:
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True, threads=1)
    with compressor.stream_writer(file, closefd=False) as compressed:
        return write_tar(_Counting(compressed), members)  # type: ignore[arg-type]


class _Counting:
    """tarfile asks once where it starts, and a compressor would answer in compressed bytes."""

    def __init__(self, file: IO[bytes]) -> None:
        self.write = file.write

    def tell(self) -> int:
        return 0


@contextmanager
def _format_errors() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zstandard.ZstdError) as error:
        raise _damaged(str(error)) from error


class _Contents:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = -1) -> bytes:
        with _format_errors():
            return self._file.read(size)


def read(file: IO[bytes]) -> Iterator[Member]:
    return checked(_members(file))


def _members(file: IO[bytes]) -> Iterator[Member]:
    directory: Entry | None = None  # The next member tells whether it is opaque.
    with (
        _format_errors(),
        zstandard.ZstdDecompressor().stream_reader(file, closefd=False) as plain,
        tarfile.open(fileobj=plain, mode="r|", encoding="utf-8", bufsize=1 << 16) as tar,
    ):
        for info in tar:
            above, slash, name = info.name.rpartition("/")
            if directory:
                is_opaque = (above, name) == (directory.path, _OPAQUE_MARK)
                yield directory._replace(kind=OPAQUE if is_opaque else DIRECTORY), None
                directory = None
                if is_opaque:
                    continue
            fields = info.mode, info.uid, info.gid, int(info.mtime), info.size, info.linkname
            entry = Entry(info.name, _KINDS.get(info.type, ""), *fields)
            if name.startswith(WHITEOUT):
                yield Entry(above + slash + name.removeprefix(WHITEOUT), GONE), None
            elif entry.is_dir:
                directory = entry
            else:
                contents = tar.extractfile(info) if entry.kind == FILE else None
                yield entry, contents and _Contents(contents)  # type: ignore[misc]
        while plain.read(PIECE_BYTES):  # The checksum comes last.
            pass
    if directory:
        yield directory, None


class _Node(NamedTuple):
    layer: int
    entry: Entry
    children: dict[str, "_Node"]


def flatten(indexes: Sequence[Iterable[Entry]]) -> list[tuple[int, Entry]]:
    """Lists what shows of these layers, the lowest first. Each entry comes with its layer's place
    and after its directory. A hard link has its file's size if that file is hidden."""
    top: dict[str, _Node] = {}
    sizes: dict[tuple[int, str], int] = {}
    for layer, index in enumerate(indexes):
        directories = {"": top}
        for entry in index:
            names, name = directories[entry.parent], entry.path.rpartition("/")[2]
            node, below = _Node(layer, entry, {}), names.get(name)
            if below and entry.kind == DIRECTORY:
                kind = below.entry.kind if below.entry.is_dir else OPAQUE
                node = _Node(layer, entry._replace(kind=kind), below.children)
            names[name] = node
            if entry.is_dir:
                directories[entry.path] = node.children
            sizes[layer, entry.path] = entry.size
    shown, todo = [], [(node, False) for node in top.values()]
    while todo:
        (layer, entry, children), is_sealed = todo.pop()
        if not (is_sealed and entry.kind == GONE):  # Nothing is left there for it to hide.
            shown.append((layer, entry))
        todo += ((child, is_sealed or entry.kind == OPAQUE) for child in children.values())
    counted = {(layer, entry.path) for layer, entry in shown}
    for at, (layer, entry) in enumerate(shown):
        if entry.kind == LINK and (file := (layer, entry.target)) not in counted:
            counted.add(file)
            shown[at] = layer, entry._replace(size=sizes[file])
    return shown


def merged(layers: Sequence[Layer], shown: Sequence[tuple[int, Entry]]) -> Iterator[Member]:
    """Yields one layer in place of several. `shown` is all or a part of what `flatten` gave."""
    files: list[dict[str, list[Entry]]] = [{} for _ in layers]
    for layer, entry in shown:
        if entry.kind in (FILE, LINK):
            files[layer].setdefault(entry.target or entry.path, []).append(entry)
        else:
            yield entry, None
    for layer_read, wanted in zip(layers, files, strict=True):
        for entry, contents in layer_read.members() if wanted else ():
            if names := wanted.get(entry.path):
                yield entry._replace(path=names[0].path), contents
                for other in names[1:]:
                    yield other._replace(kind=LINK, size=0, target=names[0].path), None
