"""Trees as plain dictionaries, so that a store and a real directory can be compared."""

import io
import os
import stat
import tarfile

from workspaces.store.nodes import KIND_NAMES


def describe_tree(tree, top=b""):
    """{path: (kind, mode, contents or target)}"""
    return {
        path: (
            KIND_NAMES[node.kind],
            node.mode,
            b"".join(tree.read(node)) if KIND_NAMES[node.kind] == "file" else node.data,
        )
        for path, node in tree.walk(tree.find(top))
    }


def describe_exactly(tree):
    """With times and hard links too."""
    top = tree.find(b"")
    times = {path: node.mtime_ns for path, node in (top, *tree.walk(top))}
    return describe_tree(tree), times, hard_links_in_tree(tree)


def _walk_disk(root):
    root = os.fsencode(root)
    for directory, directories, files in os.walk(root):
        for name in directories + files:
            full = os.path.join(directory, name)
            yield os.path.relpath(full, root), full, os.lstat(full)


def describe_disk(root):
    found = {}
    for path, full, info in _walk_disk(root):
        mode = stat.S_IMODE(info.st_mode)
        if stat.S_ISLNK(info.st_mode):
            found[path] = ("symlink", 0o777, os.readlink(full))
        elif stat.S_ISDIR(info.st_mode):
            found[path] = ("directory", mode, b"")
        else:
            with open(full, "rb") as file:
                found[path] = ("file", mode, file.read())
    return found


def describe_archive(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {
            member.name.encode(errors="surrogateescape"): (
                ("directory", member.mode, b"")
                if member.isdir()
                else ("symlink", 0o777, member.linkname.encode(errors="surrogateescape"))
                if member.issym()
                else ("file", member.mode, archive.extractfile(member).read())
            )
            for member in archive
        }


def _groups(pairs):
    by_inode = {}
    for path, ino in pairs:
        by_inode.setdefault(ino, []).append(path)
    return sorted(sorted(group) for group in by_inode.values() if len(group) > 1)


def hard_links_in_tree(tree):
    return _groups((path, node.ino) for path, node in tree.walk(tree.find(b"")))


def hard_links_on_disk(root):
    return _groups((path, info.st_ino) for path, _, info in _walk_disk(root))
