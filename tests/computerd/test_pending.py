"""Two writers whose work is committed apart, in every order, with no container."""

import random
from contextlib import closing, nullcontext

import pytest
from hypothesis import settings

from computerd.files.volume import why_no_fuse
from tests.computerd.mirrors import JOB, by_api, mirrored, on_disk
from tests.computerd.test_watch import VERBS
from tests.parts import need
from tests.trees import describe_disk, describe_tree
from tests.workspaces.store.writing import AUTHOR
from workspaces.store import Store, staging
from workspaces.store.collection import collect
from workspaces.store.fsck import fsck
from workspaces.store.schema import FOREVER


@pytest.mark.parametrize("watch", ["fanotify", "inotify"])
@pytest.mark.parametrize("files", ["fuse", "copy"])
@pytest.mark.parametrize("seed", range(settings().max_examples // 100))
def test_nothing_is_lost_whichever_writer_is_committed_first(files, watch, seed, monkeypatch):
    need(why_no_fuse())
    chance = random.Random(seed)
    if seed % 2 == (files == "fuse"):
        monkeypatch.setattr(staging, "_SPILL_BYTES", 1)

    def path():
        return "/".join(chance.choices("abcd", k=chance.randint(1, 3)))

    def write(turn):
        # inotify misses the one, and only a look that begins a capture makes up for that.
        verb = chance.choice([verb for verb in VERBS if "passing" not in verb])
        on_disk(view, verb, path(), path(), b"%d" % turn)

    made = mirrored(files, is_watched=watch == "fanotify")
    with made as (store, view, mirror), closing(Store(store.db.path)) as outside:
        mirror._volume.listen()
        for turn in range(120):
            mirror.observer.blame.everyone = frozenset({chance.choice("xyz")})
            write(turn)
            mirror.observer.look(JOB)
            if chance.random() < 0.5:
                write(turn)
                mirror.observer.look_in(nullcontext(), JOB)
            if (groups := sorted(mirror.pending.groups({}), key=sorted)) and chance.random() < 0.4:
                revision = mirror.commit(lambda _: AUTHOR, chance.choice(groups)).revision
                assert not revision.conflicts, turn
                outside.pins.keep_only()
                collect(outside, 0, None, FOREVER)
            if not mirror.pending.groups({}):
                assert describe_tree(store.tree()) == describe_disk(view), turn
                by_api(outside, chance.choice(["write", "remove", "move"]), path(), path(), b"api")
                mirror.push(clean=False, in_use=[])
        mirror.capture(lambda _: AUTHOR, frozenset())

        assert describe_tree(store.tree()) == describe_disk(view)
        assert fsck(store.db.path) == []
