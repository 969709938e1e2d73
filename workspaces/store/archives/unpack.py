"""Unpacks an archive into a draft, and refuses it whole if any entry escapes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import IO

from primitives import paths
from primitives.errors import DeskhandError, path_error
from workspaces.store.archives.formats import read_members
from workspaces.store.archives.members import Member
from workspaces.store.draft import Draft
from workspaces.store.limits import STAYS_LOCAL
from workspaces.store.text import Encoding

_MAC_FOLDER = b"__MACOSX"
_APPLE_DOUBLE = b"\0\x05\x16\x07"
_MAC_METADATA = "It is metadata that macOS added. keep_mac_metadata stores it."


@dataclass
class Unpacked:
    entries: int = 0
    size: int = 0
    skipped: dict[bytes, str] = field(default_factory=dict)


def unpack(
    draft: Draft,
    file: IO[bytes],
    path: bytes,
    *,
    replace: bool = False,
    encoding: Encoding | None = None,
    keep_mac_metadata: bool = False,
) -> Unpacked:
    if draft.resolve(path).node is None:
        draft.mkdir(draft.resolve(path).path, parents=True)
    top = draft.find_directory(path)
    if replace:
        for name, _ in list(draft.children(top.node.ino)):
            draft.remove(paths.join(top.path, name), recursive=True)
    result = Unpacked()
    directory_times: dict[bytes, int] = {}
    mac_metadata: dict[bytes, str] = {}
    for member in read_members(file, encoding, partial(_admit, draft, top.path)):
        # A name that is repeated for ever would not raise the draft's own totals.
        result.entries += 1
        result.size += member.size
        draft.limits.check_entries(result.entries - 1)  # The top itself may be listed.
        draft.limits.check_size(result.size)
        if member.kind == "directory" and not member.name.strip(b"/"):
            continue  # Dropbox, for one, lists the top as "/".
        where = _locate(draft, top.path, member.name)
        if not keep_mac_metadata:
            member, is_metadata = _sniff_mac_metadata(member)
            if is_metadata:
                mac_metadata[_mac_folder(where, top.path) or where] = _MAC_METADATA
                continue
        if draft.limits.is_below_local(where):
            result.skipped[draft.limits.local_top(where)] = STAYS_LOCAL
        elif member.kind == "special":
            result.skipped[where] = "Only files, directories and links can be stored."
        elif member.kind == "directory":
            if where != top.path:
                directory_times[_put_directory(draft, where, member)] = member.mtime_ns
        else:
            _put_leaf(draft, top.path, where, member)
    for where, mtime_ns in directory_times.items():
        draft.set_mtime(where, mtime_ns, follow=False)
    result.skipped |= mac_metadata  # It comes last, since a reply lists only the first hundred.
    return result


def _sniff_mac_metadata(member: Member) -> tuple[Member, bool]:
    """For a file's extended attributes, macOS adds an AppleDouble file: beside it in a tar, and
    under __MACOSX in a zip. The member that is returned can still be read from its start."""
    parts = paths.parts(paths.plain(member.name))
    if member.kind == "directory":
        return member, _MAC_FOLDER in parts
    if member.kind != "file" or not (parts and parts[-1].startswith(b"._")):
        return member, False
    start = next(member.pieces, b"")
    whole = replace(member, pieces=chain([start] if start else [], member.pieces))
    return whole, start.startswith(_APPLE_DOUBLE)


def _mac_folder(where: bytes, top: bytes) -> bytes | None:
    parts = paths.parts(paths.relative(where, top))
    if _MAC_FOLDER not in parts:
        return None
    return paths.join(top, b"/".join(parts[: parts.index(_MAC_FOLDER) + 1]))


def _admit(draft: Draft, top: bytes, declared: Iterable[tuple[bytes, int]]) -> None:
    """Refuses what cannot fit, before its contents are read."""
    limits, total = draft.limits, 0
    sizes: dict[bytes, int] = {}
    for count, (name, size) in enumerate(declared):
        limits.check_entries(count)
        limits.check_size(total := total + size)
        if size > limits.file_bytes and not limits.is_below_local(at := _locate(draft, top, name)):
            limits.check_file(size, at)
        sizes[name] = size
    try:
        draft.check_room(total)
    except DeskhandError:  # Only now is it worth looking up what it would replace.
        growth: dict[bytes, int] = {}
        for name, size in sizes.items():
            with suppress(DeskhandError):
                if not limits.is_below_local(at := _locate(draft, top, name)):
                    growth[at] = size - (old.size if (old := draft.get(at)) else 0)
        draft.check_room(sum(growth.values()))


def _locate(draft: Draft, top: bytes, name: bytes) -> bytes:
    names = [part for part in name.split(b"/") if part not in (b"", b".")]
    if name.startswith(b"/"):
        raise _escapes(name, top, " It is absolute: pack relative names.")
    if b".." in names:
        raise _escapes(name, top)
    try:
        where = draft.resolve(paths.join(top, b"/".join(names)), follow=False).path
    except DeskhandError as error:
        if error.code == "EACCES":
            raise _escapes(name, top) from error
        raise
    if not paths.is_within(where, top):
        raise _escapes(name, top)
    return where


def _escapes(name: bytes, top: bytes, advice: str = "") -> DeskhandError:
    message = f"The archive's entry {paths.text(name)!r} leads outside {paths.absolute(top)}."
    return DeskhandError("EINVAL", message + advice)


def _put_directory(draft: Draft, where: bytes, member: Member) -> bytes:
    existing = draft.get(where)
    if existing and existing.is_dir:
        return draft.chmod(where, member.mode).path
    if existing:
        draft.remove(where)
    return draft.mkdir(where, mode=member.mode, parents=True).path


def _put_leaf(draft: Draft, top: bytes, where: bytes, member: Member) -> None:
    source = _locate(draft, top, member.target) if member.kind == "hardlink" else None
    if source == where:
        return
    # Like tar, replace what is there instead of writing through it.
    if existing := draft.get(where):
        if existing.is_dir:
            raise path_error("EISDIR", where)
        draft.remove(where)
    if source is not None:
        if draft.get(source) is None:
            message = f"The archive links to {paths.text(member.target)!r}, which it lacks."
            raise DeskhandError("EINVAL", message, where)
        draft.link(source, where, parents=True)
        return
    if member.kind == "symlink":
        draft.symlink(where, member.target, parents=True)
    else:
        draft.limits.check_file(member.size, where)
        draft.check_quota(member.size)
        content = draft.staging.add(member.pieces, where)
        draft.write(where, content, mode=member.mode, parents=True)
    draft.set_mtime(where, member.mtime_ns, follow=False)
