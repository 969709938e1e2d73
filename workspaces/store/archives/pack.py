"""Streams a tree out as a pax tar."""

import tarfile
from collections.abc import Iterator
from decimal import Decimal

from primitives import paths
from workspaces.store.nodes import FILE, SYMLINK, Node
from workspaces.store.tree import Entry, Tree


def pack(tree: Tree, top: Entry) -> Iterator[bytes]:
    """Names are relative to `top`. A lone file goes under its own name."""
    first_names: dict[int, bytes] = {}
    for path, node in tree.walk(top) if top.node.is_dir else [top]:
        name = paths.relative(path, top.base_directory)
        first = first_names.setdefault(node.ino, name) if node.links > 1 else name
        info = _info(name, node, first)
        yield info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
        if info.isreg():
            yield from tree.read(node)
            yield bytes(-node.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _info(name: bytes, node: Node, first_name: bytes) -> tarfile.TarInfo:
    info = tarfile.TarInfo(paths.text(name))
    info.mode = node.mode
    info.mtime, fraction = divmod(node.mtime_ns, 10**9)
    if fraction:
        info.pax_headers = {"mtime": f"{Decimal(node.mtime_ns).scaleb(-9):f}"}
    if first_name != name:
        info.type, info.linkname = tarfile.LNKTYPE, paths.text(first_name)
    elif node.kind == FILE:
        info.size = node.size
    elif node.kind == SYMLINK:
        info.type, info.linkname = tarfile.SYMTYPE, paths.text(node.data)
    else:
        info.type = tarfile.DIRTYPE
    return info
