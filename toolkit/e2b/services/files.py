"""A sandbox's files. They are read in its container, so a running command's work shows at once."""

import math
import posixpath
import shlex
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from computerd.inside.home import USER_HOME
from execution.container_tree import ContainerTree
from execution.models import Execution
from execution.requests import Request
from execution.services import container_files, containers, executions
from primitives import paths
from primitives.errors import DeskhandError, path_error
from workspaces.access import Actor
from workspaces.errors import suppress_codes
from workspaces.models import Workspace
from workspaces.services import reading, uploads
from workspaces.store import Entry
from workspaces.store.nodes import SYMLINK, Node
from workspaces.stores import open_store

MOST_LISTED = 100_000


class Described(NamedTuple):
    path: bytes  # It is as the caller spelled it.
    node: Node
    target: Entry | None = None  # A link leads there, unless it is broken.


def absolute(path: str) -> bytes:
    """As on E2B, `~` and relative paths start at the home directory, and `..` follows no link."""
    below_home = path.removeprefix("~").lstrip("/") if f"{path}/".startswith("~/") else path
    return b"/" + paths.raw(posixpath.normpath(posixpath.join(USER_HOME, below_home))).lstrip(b"/")


def _live(workspace: Workspace, path: bytes) -> container_files.Source:
    backend = containers.usual_name(workspace)
    return container_files.Source(workspace, path, backend=backend, sees_workspace=True)


def _described(tree: ContainerTree, path: bytes, node: Node) -> Described:
    if node.kind == SYMLINK:
        with suppress_codes("ENOENT", "ENOTDIR", "ELOOP", "EACCES"):
            return Described(path, node, tree.find(path))
    return Described(path, node)


def stat(actor: Actor, workspace: Workspace, path: bytes) -> Described:
    with _live(workspace, path).opened(actor, reading.STAT) as tree:
        with suppress_codes("ENOTDIR"):
            return _described(tree, path, tree.find(path, follow=False).node)
        raise path_error("ENOENT", path)


def find_directory(actor: Actor, workspace: Workspace, path: bytes) -> Entry:
    with _live(workspace, path).opened(actor, reading.STAT) as tree:
        return tree.find_directory(path)


def list_directory(actor: Actor, workspace: Workspace, path: bytes, depth: int) -> list[Described]:
    with _live(workspace, path).opened(actor, reading.LIST) as tree:

        def below(directory: bytes, node: Node, levels: int) -> Iterator[Described]:
            for name, child in tree.children(node.ino):
                yield _described(tree, inner := posixpath.join(directory, name), child)
                if child.is_dir and levels > 1:
                    yield from below(inner, child, levels - 1)

        found = list(islice(below(path, tree.find_directory(path).node, depth), MOST_LISTED + 1))
        if len(found) > MOST_LISTED:
            raise DeskhandError("E2BIG", f"A listing may have {MOST_LISTED} entries. Use `find`.")
        return found


def open_file(actor: Actor, workspace: Workspace, path: bytes) -> container_files.Download:
    return container_files.open_file(actor, _live(workspace, path), math.inf)


def _in_store(workspace: Workspace, path: bytes) -> bytes | None:
    """Returns None if only the container can follow the path, as through an absolute link."""
    stored = container_files.stored_path(workspace, path)
    if stored is not None and not workspace.limits.is_below_local(stored):
        with suppress_codes("EACCES"), open_store(workspace) as store:
            store.tree().resolve(stored)
            return stored
    return None


def upload(
    actor: Actor, workspace: Workspace, path: bytes
) -> container_files.Upload | uploads.FileUpload:
    stored = _in_store(workspace, path)
    source = container_files.locate(actor, workspace, path if stored is None else stored)
    if isinstance(source, container_files.Source):
        return container_files.Upload(actor, source)
    return uploads.FileUpload(actor, workspace, source.path)


def _run(actor: Actor, workspace: Workspace, template: str, *words: bytes) -> Execution:
    """A command works on any path, across file systems and on open files, as E2B's calls do."""
    source = template.format(*(shlex.quote(paths.text(word)) for word in words))
    backend, env = containers.usual_name(workspace), {"DESKHAND_NO_PROFILE": "1"}
    return executions.start(actor, workspace, Request(source, backend=backend, env=env))


def _require_not_home(path: bytes) -> None:
    if any(paths.is_within(top, path.rstrip(b"/")) for top in (USER_HOME.encode(), paths.MOUNT)):
        message = f"{paths.text(path)} holds the whole workspace. Name what is in it."
        raise DeskhandError("EINVAL", message)


def make_directory(actor: Actor, workspace: Workspace, path: bytes) -> Execution:
    with suppress_codes("ENOENT"):
        found = stat(actor, workspace, path)
        raise path_error("EEXIST" if (found.target or found).node.is_dir else "ENOTDIR", path)
    return _run(actor, workspace, "mkdir -p {}", path)


def move(actor: Actor, workspace: Workspace, source: bytes, destination: bytes) -> Execution:
    _require_not_home(source)
    stat(actor, workspace, source)
    above = posixpath.dirname(destination)
    return _run(actor, workspace, "mkdir -p {} && mv -T {} {}", above, source, destination)


def remove(actor: Actor, workspace: Workspace, path: bytes) -> Execution:
    _require_not_home(path)
    return _run(actor, workspace, "rm -rf {}", path)
