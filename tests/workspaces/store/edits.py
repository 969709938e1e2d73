"""Random edits of a small tree, for property tests."""

import random
from contextlib import suppress

from hypothesis import strategies as st

from primitives.errors import DeskhandError
from tests.workspaces.store.writing import put
from workspaces.store.schema import CHUNK_BYTES

PATHS = st.lists(st.sampled_from([b"a", b"b", b"c"]), min_size=1, max_size=3).map(b"/".join)
DATA = st.builds(
    lambda size, seed: random.Random(seed).randbytes(size),
    st.sampled_from([0, 5, 5, 100, CHUNK_BYTES + 1, 2 * CHUNK_BYTES]),
    st.integers(0, 2),
)
VERBS = ["write", "write", "write", "remove", "move", "move", "copy", "link", "symlink", "chmod"]


def edits(paths=PATHS, data=DATA):
    return st.lists(
        st.tuples(st.sampled_from(VERBS), st.integers(0, 30), paths, data), min_size=1, max_size=5
    )


def make(draft, steps):
    """Each step's number picks a path that is there."""
    for verb, pick, path, data in steps:
        there = [entry.path for entry in draft.walk(draft.find(b""))] or [path]
        source = there[pick % len(there)]
        with suppress(DeskhandError):
            match verb:
                case "write":
                    put(draft, source if pick % 2 else path, data)
                case "remove":
                    draft.remove(source, recursive=True)
                case "symlink":
                    draft.symlink(path, source, parents=True)
                case "chmod":
                    draft.chmod(source, (0o700, 0o755, 0o644)[pick % 3])
                case _:
                    getattr(draft, verb)(source, path, parents=True)
