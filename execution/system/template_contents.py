"""Copies a workspace's files and system files into blobs, less what is private, for a template."""

import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from computerd.inside.system import FILE, GONE, STASH
from computerd.system import layers
from computerd.system.layers import Entry, Layer
from execution.models import Template
from execution.system import blobs, private_files, stacks
from primitives import paths
from workspaces.models import Workspace
from workspaces.store import Author, Draft, Store, fork
from workspaces.stores import open_store


def add_system_files(template: Template, workspace: Workspace, backend: str) -> list[str]:
    """Returns what it left out."""
    stacks.save_now(workspace, backend)
    row = stacks.row_of(workspace, backend)
    stack = blobs.layers_of(row.layers)
    shown = layers.flatten(list(map(blobs.index_of, row.layers)))
    private = _private_paths(stack, shown)
    kept, dropped = [], _former_local_paths(workspace, shown)
    for layer, entry in shown:
        if entry.path in private or entry.path in dropped or entry.parent in dropped:
            dropped.add(entry.path)
        else:
            kept.append((layer, entry))
    if kept:
        template.layer = blobs.add_layer(layers.merged(stack, kept))
        template.backend, template.image = backend, row.image
        template.system_bytes = template.layer.size
    return [private_files.shown(p) for p in private if p.rpartition("/")[0] not in dropped]


def _former_local_paths(workspace: Workspace, shown: list[tuple[int, Entry]]) -> set[str]:
    """Finds those that the next start would drop, since they or their directories were removed."""
    limits, former = workspace.limits, set()
    with open_store(workspace) as store:
        tree = store.tree()
        for entry in (entry for _, entry in shown if entry.path.startswith(f"{STASH}/")):
            path = paths.raw(entry.path).partition(b"/")[2]
            if not limits.is_below_local(path):
                node = tree.get(path)
                if not (entry.is_dir and node and node.is_dir):
                    former.add(entry.path)
    return former


def _private_paths(stack: list[Layer], shown: list[tuple[int, Entry]]) -> set[str]:
    found, doubtful = set(), []
    for layer, entry in shown:
        if entry.kind != GONE and private_files.is_private(entry.path, entry.is_dir):
            found.add(entry.path)
        elif entry.kind == FILE and private_files.may_have_password(entry.path):
            doubtful.append((layer, entry))
    for entry, contents in layers.merged(stack, doubtful):
        if contents and private_files.has_password(contents.read(private_files.SETTINGS_BYTES)):
            found.add(entry.path)
    return found


def add_files(template: Template, workspace: Workspace, author: Author) -> list[str]:
    """Returns what it left out. Mounts go too, since their files belong to their sources."""
    with tempfile.TemporaryDirectory(dir=blobs.scratch_folder()) as scratch:
        with open_store(workspace) as store:
            tree, mounts = store.tree(), workspace.limits.mounts
            own = (entry for entry in tree.walk(tree.find(b"")) if not mounts.holding(entry.path))
            unwanted = [entry.path for entry in own if private_files.is_private_in(tree, entry)]
            tops = set(unwanted)
            unwanted = [path for path in unwanted if tops.isdisjoint(paths.ancestors(path))]
            unwanted += filter(tree.get, map(paths.raw, workspace.mounted))
            template.size = tree.revision.size
            fork.fork(tree, path := Path(scratch, "whole.sqlite3"), author)
        if unwanted:  # A second copy has none of their contents.
            with closing(Store(path)) as store:
                template.size = store.edit(author, partial(_remove, unwanted))[0].size
                fork.fork(store.tree(), path := Path(scratch, "rest.sqlite3"), author)
        with path.open("rb") as file:
            template.files = blobs.add(file)
    return list(map(paths.absolute, unwanted))


def _remove(unwanted: list[bytes], draft: Draft) -> None:
    for path in unwanted:
        draft.remove(path, recursive=True)
