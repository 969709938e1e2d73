"""New times for what an undo, a restore or an apply writes, so that `make` sees it as new."""

import time

from workspaces.store import paths
from workspaces.store.diff import Change
from workspaces.store.layer import Layer
from workspaces.store.nodes import equivalent


def restamp(layer: Layer, made: list[Change], not_before_ns: int | None = None) -> None:
    """`made` is what the layer changes. Times keep their order, so an output that was stale stays
    so. One before `not_before_ns` was set on purpose, and stays."""
    nodes = {}
    for path, old, new in made:
        if new and (new.is_dir or not_before_ns is not None or not equivalent(old, new)):
            nodes[new.ino] = new
        if not (old and new) and (parent := layer.get(paths.split(path)[0])) and parent.is_dir:
            nodes[parent.ino] = parent
    times = sorted({node.mtime_ns for node in nodes.values()})
    stamps = {was: stamp for stamp, was in enumerate(times, time.time_ns())}
    for node in nodes.values():
        stored = layer.base.node(node.ino) if node.ino > 0 else None
        if not_before_ns is not None and node.mtime_ns < not_before_ns:
            continue
        # A new mode or a new link leaves the contents, and so their time, as they are.
        is_same = stored and not node.is_dir and stored.data == node.data
        stamp = (
            stored.mtime_ns if stored and is_same and not not_before_ns else stamps[node.mtime_ns]
        )
        layer.update(node, node._replace(mtime_ns=stamp))
