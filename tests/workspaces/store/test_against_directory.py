"""The same random verbs go to a store and to a real directory, which must stay equal."""

import errno
import os
import random
import shutil
import tempfile
from contextlib import ExitStack

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from primitives.errors import DeskhandError
from tests.trees import describe_disk, describe_tree, hard_links_in_tree, hard_links_on_disk
from tests.workspaces.store.writing import AUTHOR, folder_in_memory
from workspaces.store import Store
from workspaces.store.diff import diff_revisions
from workspaces.store.fsck import fsck
from workspaces.store.schema import CHUNK_BYTES

NAMES = st.sampled_from([b"a", b"b", b"c", b"\xff \n"])
ANY_PATH = st.lists(NAMES, min_size=1, max_size=2).map(b"/".join)
PICKS = st.tuples(st.integers(0, 50), st.booleans(), ANY_PATH)
SIZES = st.sampled_from([0, 1, 5, 100, CHUNK_BYTES - 1, CHUNK_BYTES, 2 * CHUNK_BYTES + 1])
DATA = st.builds(lambda size, seed: random.Random(seed).randbytes(size), SIZES, st.integers(0, 2))


class StoreAndDirectory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folders = ExitStack()
        self.root = os.fsencode(self.folders.enter_context(tempfile.TemporaryDirectory()))
        folder = self.folders.enter_context(folder_in_memory())
        self.umask = os.umask(0o022)
        self.store = Store.create(folder / "store.sqlite3", AUTHOR)
        self.history = {0: {}}
        self.open = ExitStack()
        self.draft = self.open.enter_context(self.store.draft())

    def teardown(self):
        try:
            self.commit(rebase=False)
            assert fsck(self.store.db.path) == []
            for number, expected in self.history.items():
                assert describe_tree(self.store.tree(number)) == expected
        finally:
            self.open.close()
            self.store.close()
            os.umask(self.umask)
            self.folders.close()

    def path(self, pick):
        """Mostly a path that exists, or one just below it."""
        index, below, fresh = pick
        known = sorted(describe_disk(self.root))
        if not known or index > 35:
            return fresh
        chosen = known[index % len(known)]
        return chosen + b"/" + fresh.split(b"/")[0] if below else chosen

    def real(self, path):
        return self.root + b"/" + path

    def both(self, on_store, on_disk, *, same_code=True):
        ours = theirs = None
        try:
            on_store()
        except DeskhandError as error:
            ours = error.code
        try:
            on_disk()
        except OSError as error:
            theirs = errno.errorcode[error.errno]
        assert ours == theirs if same_code else bool(ours) == bool(theirs)

    def spill(self, path, data, mode):
        with open(self.real(path), mode) as file:
            file.write(data)

    @rule(pick=PICKS, data=DATA)
    def write(self, pick, data):
        path = self.path(pick)
        self.both(
            lambda: self.draft.write(path, self.draft.staging.add([data])),
            lambda: self.spill(path, data, "wb"),
        )

    @rule(pick=PICKS, data=DATA)
    def append(self, pick, data):
        path = self.path(pick)
        self.both(lambda: self.draft.append(path, data), lambda: self.spill(path, data, "ab"))

    @rule(pick=PICKS)
    def mkdir(self, pick):
        path = self.path(pick)
        self.both(lambda: self.draft.mkdir(path), lambda: os.mkdir(self.real(path)))

    @rule(pick=PICKS, to=st.one_of(ANY_PATH, st.just(b".")))
    def symlink(self, pick, to):
        path = self.path(pick)
        self.both(lambda: self.draft.symlink(path, to), lambda: os.symlink(to, self.real(path)))

    @rule(first=PICKS, second=PICKS)
    def link(self, first, second):
        source, path = self.path(first), self.path(second)
        self.both(
            lambda: self.draft.link(source, path),
            lambda: os.link(self.real(source), self.real(path), follow_symlinks=False),
            same_code=False,
        )

    @rule(first=PICKS, second=PICKS)
    def move(self, first, second):
        source, path = self.path(first), self.path(second)
        self.both(
            lambda: self.draft.move(source, path),
            lambda: os.rename(self.real(source), self.real(path)),
            same_code=False,
        )

    @rule(pick=PICKS, name=NAMES)
    def copy(self, pick, name):
        source = self.path(pick)
        real = self.real(source)
        if os.path.lexists(self.real(name)):
            return
        is_tree = os.path.isdir(real) and not os.path.islink(real)
        self.both(
            lambda: self.draft.copy(source, name),
            lambda: (
                shutil.copytree(real, self.real(name), symlinks=True)
                if is_tree
                else shutil.copy2(real, self.real(name), follow_symlinks=False)
            ),
        )

    @rule(pick=PICKS, mode=st.sampled_from([0o700, 0o755, 0o1777]))
    def chmod(self, pick, mode):
        path = self.path(pick)
        self.both(lambda: self.draft.chmod(path, mode), lambda: os.chmod(self.real(path), mode))

    @rule(pick=PICKS, recursive=st.booleans())
    def remove(self, pick, recursive):
        path = self.path(pick)
        real = self.real(path)
        is_tree = os.path.isdir(real) and not os.path.islink(real)
        on_disk = (shutil.rmtree if recursive else os.rmdir) if is_tree else os.unlink
        if is_tree:
            real = os.path.realpath(real)
        self.both(lambda: self.draft.remove(path, recursive=recursive), lambda: on_disk(real))

    @rule(rebase=st.booleans())
    def commit(self, rebase):
        before = self.store.tree()
        if rebase:  # An empty revision in between forces the merge by path.
            self.store.edit(AUTHOR, lambda draft: None)
        revision = self.store.commit(self.draft, AUTHOR)
        self.open.close()
        self.store.close()
        self.store = Store(self.store.db.path)
        self.draft = self.open.enter_context(self.store.draft())

        assert revision.conflicts == ()
        was, now = self.history[before.number], describe_disk(self.root)
        self.history[revision.number] = now
        assert describe_tree(self.store.tree()) == now
        assert hard_links_in_tree(self.store.tree()) == hard_links_on_disk(self.root)
        listed = {c.path for c in diff_revisions(self.store.tree(before.number), self.store.tree())}
        assert listed >= {path for path in was | now if was.get(path) != now.get(path)}

    @invariant()
    def the_draft_equals_the_directory(self):
        assert describe_tree(self.draft) == describe_disk(self.root)
        assert self.draft.entry_count == len(describe_disk(self.root))


TestStoreAndDirectory = StoreAndDirectory.TestCase
TestStoreAndDirectory.settings = settings(
    stateful_step_count=40, max_examples=settings().max_examples // 2
)
