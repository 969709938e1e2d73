"""Finds where kept local paths belong, since the workspace may have changed without them."""

from collections.abc import Iterable, Mapping

from primitives import paths
from workspaces.store import Tree


def with_inodes(tree: Tree, local: Iterable[bytes]) -> dict[str, int]:
    """Gives each the inode of its directory, or 0 if no revision has that yet."""
    directories = {paths.text(path): tree.get(paths.split(path)[0]) for path in local}
    return {path: node.ino if node else 0 for path, node in directories.items()}


def places(tree: Tree, kept: Mapping[str, int]) -> dict[str, str]:
    """Each follows its directory, or else goes into one of the same name. One has no place if it
    would not be local there."""
    found: dict[str, bytes] = {}
    for path, inode in kept.items():
        above, name = paths.split(paths.plain(paths.raw(path)))
        is_at_root = not above
        for directory in [above] if is_at_root else [*tree.paths_of(inode), above]:
            node, place = tree.get(directory), paths.join(directory, name)
            if node and node.is_dir and tree.limits.is_local(place) and not tree.get(place):
                found[path] = place
                break
    # Two may claim one place, if a directory was moved onto the name of another.
    return {path: paths.text(place) for place, path in {v: k for k, v in found.items()}.items()}
