"""Finds what a save must hold: all that differs from the last one."""

from collections.abc import Iterable, Iterator, Mapping

from computerd.inside.system import DIRECTORY, GONE, OPAQUE, STASH, TOUCHED, UNKEPT
from computerd.system.helper import Helper, Seen
from computerd.system.layers import Entry

# A scan has all that differs from what the container started with, each after its directory.
Scan = dict[str, Seen]


def _above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def wanted(changed: Iterable[tuple[str, bool]], saved: Scan) -> dict[str, bool]:
    """Lists the paths to look at, and whether all below each. What was saved is looked at again,
    since it may have gone back to how it started."""
    paths = {path: seen.entry.kind != DIRECTORY for path, seen in saved.items()}
    for path, is_whole in changed:
        paths[path] = is_whole or paths.get(path, False)
    paths = {
        path: is_whole
        for path, is_whole in paths.items()
        if path not in UNKEPT and not any(up in UNKEPT or paths.get(up) for up in _above(path))
    }
    return {above: False for path in paths for above in _above(path)} | paths


def scan(helper: Helper, paths: dict[str, bool], local: Mapping[str, int]) -> Scan:
    """`local` has the local paths, each with the inode of its directory in the store. The stash
    keeps that as the directory's time, so that a path can follow a move."""
    tops = {f"{STASH}/{path}": inode for path, inode in local.items()}
    found = {seen.entry.path: seen for seen in helper.scan(paths | dict.fromkeys(tops, True))}
    for top, inode in tops.items():
        if top in found and found[top].entry.kind != GONE:
            parent = found[top].entry.parent
            found |= {up: Seen(Entry(up, OPAQUE, 0o755)) for up in _above(top) if up not in found}
            found[parent] = Seen(Entry(parent, OPAQUE, 0o755, mtime=inode % (1 << 32)))
        else:
            found.pop(top, None)
    # Running processes may have moved a directory meanwhile.
    whole: Scan = {}
    for path in sorted(found):
        parent = found[path].entry.parent
        if not parent or (parent in whole and whole[parent].entry.is_dir):
            whole[path] = found[path]
    return whole


def between(saved: Scan, now: Scan) -> list[Seen]:
    """Lists the entries of a layer that leads from one to the other."""
    changed: Scan = {}
    anew = set[str]()  # These directories hide all that was saved in them.
    for path, seen in now.items():
        before = saved.get(path)
        was_opaque = before and before.entry.kind == OPAQUE
        if seen.entry.parent in anew or (seen.entry.kind == OPAQUE and not was_opaque):
            anew.add(path)
            changed[path] = seen
        elif path in TOUCHED and seen.entry.kind == DIRECTORY:  # Its time is no change.
            if seen.stamp != (before.stamp if before else 0):
                changed[path] = seen
        elif seen != before:
            changed[path] = _adding(seen)
    for path in saved.keys() - now.keys():
        parent = saved[path].entry.parent
        if not parent or (parent in now and now[parent].entry.is_dir and parent not in anew):
            changed[path] = Seen(Entry(path, GONE))
    for path in list(changed):
        changed |= {up: _adding(now[up]) for up in _above(path) if up not in changed}
    return [changed[path] for path in sorted(changed)]


def _adding(seen: Seen) -> Seen:
    return Seen(seen.entry._replace(kind=DIRECTORY)) if seen.entry.is_dir else seen
