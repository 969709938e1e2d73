"""New times for what an undo, a restore or an apply writes, so that `make` sees it as new."""

import time

from primitives import paths
from workspaces.store.diff import Change
from workspaces.store.layer import Layer
from workspaces.store.nodes import equivalent


def restamp(layer: Layer, made: list[Change], not_before_ns: int | None = None) -> None:
    """`made` is what the layer changes. Times keep their order, so an output that was stale stays
    so. An apply gives `not_before_ns`: an earlier time was set on purpose and stays, and a later
    one is renewed even if nothing else has changed."""
    is_apply, nodes = not_before_ns is not None, {}
    for path, old, new in made:
        if new and (new.is_dir or is_apply or not equivalent(old, new)):
            nodes[new.ino] = new
        if not (old and new) and (parent := layer.get(paths.split(path)[0])) and parent.is_dir:
            nodes[parent.ino] = parent
    times = sorted({node.mtime_ns for node in nodes.values()})
    stamps = {was: stamp for stamp, was in enumerate(times, time.time_ns())}
    for node in nodes.values():
        if not_before_ns is not None and node.mtime_ns < not_before_ns:
            continue
        stamp, stored = stamps[node.mtime_ns], layer.base.node(node.ino) if node.ino > 0 else None
        # A new mode or a new link leaves the contents, and so their time, as they are.
        if stored and not is_apply and not node.is_dir and stored.data == node.data:
            stamp = stored.mtime_ns
        layer.update(node, node._replace(mtime_ns=stamp))
