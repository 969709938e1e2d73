"""In copy mode, keeps a large /workspace on disk from one container to the next.

It is only a cache. A copy that is in any doubt is removed, and the files are written out again.
"""

import json
import marshal
import os
import secrets
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from computerd.files.opener import open_directory
from computerd.files.scan_cache import MANY_FILES, CachedFile
from computerd.files.volume import Volume, remove_tree
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store import RevisionTree, Store
from workspaces.store.nodes import Content, new_file

COPIES = "copies"  # This folder lies beside those of the containers.
_LARGE_BYTES = 16 << 20
_KEEP_SECONDS = 86_400
_MOST_COPIES = 32
_FREE_BYTES = 10 << 30
_BOOT = Path("/proc/sys/kernel/random/boot_id")
_REMOVING = "removing-"


class KeptCopy(NamedTuple):
    tree: RevisionTree
    directories: list[bytes]
    files: Callable[[], dict[int, CachedFile]]  # Reading them takes longer than a start.


def _place_of(container: Path) -> Path:
    return container.parent / COPIES / container.name


def _conditions(store: Store, tree: RevisionTree) -> list[object]:
    """A copy is never synced, so it is of no use after a restart of the machine."""
    revision, local_paths = tree.revision, list(store.limits.local_paths)
    return [_BOOT.read_text(), revision.time_ns, store.last_purge(), local_paths]


def keep(
    volume: Volume,
    store: Store,
    revision: int,
    files: Callable[[], dict[int, CachedFile]],
    unstored: Collection[bytes],
) -> None:
    """Apart from the `unstored` paths and the times of directories, /workspace holds just that
    revision. No process is left."""
    tree = store.tree(revision)
    is_large = tree.revision.entries > MANY_FILES or tree.revision.size > _LARGE_BYTES
    if volume.mode != "copy" or volume.is_capped or not is_large:
        return
    (copy := volume.folder / "kept").mkdir()
    for number, path in enumerate(unstored):
        above, name = paths.split(path)
        with suppress(FileNotFoundError), open_directory(volume.changes, above) as directory:
            os.rename(name, volume.disk / f"unstored-{number}", src_dir_fd=directory)
    directories = dict(_reset_times(volume.changes, tree))
    # Moving a directory elsewhere takes the right to write it.
    if all(os.access(volume.changes / path, os.W_OK) for path in directories if "/" not in path):
        state = {"revision": revision, "conditions": _conditions(store, tree)}
        (copy / "state").write_text(json.dumps(state | {"directories": directories}))
        rows = [
            (ino, signature, node.data, node.mode)
            for ino, (signature, node, writers) in files().items()
            if node.links == 1 and not writers
        ]
        (copy / "cache").write_bytes(marshal.dumps(rows))
        volume.changes.rename(copy / "files")
        _place_of(volume.folder).parent.mkdir(exist_ok=True)
        copy.rename(_place_of(volume.folder))


def _reset_times(root: Path, tree: RevisionTree) -> Iterator[tuple[str, int]]:
    """Gives each directory the time that it has in the tree, and yields its path and that time."""
    for path, node in chain([top := tree.find(b"")], tree.walk(top)):
        if node.is_dir:
            with open_directory(root, path) as fd:
                os.utime(fd, ns=(node.mtime_ns, node.mtime_ns))
                yield paths.text(path), os.fstat(fd).st_mtime_ns


def take(volume: Volume, store: Store) -> KeptCopy | None:
    """Moves the files of the container's last copy into its empty /workspace."""
    copy = volume.folder / "taken"
    try:
        _place_of(volume.folder).rename(copy)
        state = json.loads((copy / "state").read_bytes())
        tree, files = store.tree(state["revision"]), copy / "files"
        # A file that something else had deleted would pass for a command's work.
        is_whole = all(
            os.lstat(f"{files}/{path}").st_mtime_ns == time_ns
            for path, time_ns in state["directories"].items()
        )
        is_current = is_whole and state["conditions"] == _conditions(store, tree)
    except (OSError, ValueError, DeskhandError):
        is_current = False
    if not is_current or volume.mode != "copy" or volume.is_capped:
        remove_tree(copy)
        return None
    with open_directory(files, b"") as source, open_directory(volume.changes, b"") as target:
        for name in os.listdir(source):
            os.rename(name, name, src_dir_fd=source, dst_dir_fd=target)
    return KeptCopy(tree, list(map(paths.raw, state["directories"])), lambda: _read(copy / "cache"))


def _read(cache: Path) -> dict[int, CachedFile]:
    found = {}
    with suppress(OSError, EOFError, ValueError, TypeError):  # Without it, every file is read.
        for ino, signature, digest, mode in marshal.loads(cache.read_bytes()):
            node = new_file(Content(digest, signature[2]), mode, signature[1])
            found[ino] = CachedFile(signature, node._replace(links=1), frozenset())
    return found


def names(containers: Path) -> list[str]:
    """Names the containers that have a copy."""
    found = (path.name for path in (containers / COPIES).glob("*"))
    return [name for name in found if not name.startswith(_REMOVING)]


def remove(container: Path) -> None:
    """The rename keeps any container from taking a part of it."""
    place = _place_of(container)
    with suppress(FileNotFoundError):
        remove_tree(place.rename(place.with_name(_REMOVING + secrets.token_hex(4))))


def collect(containers: Path) -> None:
    """Removes the oldest copies, and what a crash left half removed."""
    for path in (containers / COPIES).glob(f"{_REMOVING}*"):
        remove_tree(path)
    ages = {}
    for name in names(containers):
        with suppress(FileNotFoundError):
            ages[name] = time.time() - _place_of(containers / name).stat().st_mtime
    for rank, name in reversed(list(enumerate(sorted(ages, key=ages.__getitem__)))):
        disk = shutil.disk_usage(containers)
        is_cramped = disk.free < min(disk.total // 10, _FREE_BYTES)
        if is_cramped or rank >= _MOST_COPIES or ages[name] > _KEEP_SECONDS:
            remove(containers / name)
