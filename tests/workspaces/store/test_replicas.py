"""test_history ships and fails over among all else that can be done to a store."""

import random
from contextlib import closing

import pytest

from primitives.errors import DeskhandError
from tests.workspaces.store.replica import Replica
from tests.workspaces.store.writing import AUTHOR, put
from workspaces.store import Store, purge
from workspaces.store.replicas.exporting import Changing, Depth, Export

BULK = random.Random(1).randbytes(12 << 20)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home" / "executions").mkdir(parents=True)
    return tmp_path / "home"


@pytest.fixture
def store(home):
    with closing(Store.create(home / "store.sqlite3", AUTHOR)) as made:
        yield made


def write(store, path, data):
    store.edit(AUTHOR, lambda draft: put(draft, path, data))


def beside(folder):
    return {path.name: path.read_bytes() for path in folder.glob("executions/*")}


def test_what_has_shipped_is_not_sent_again(home, store, tmp_path):
    replica = Replica()
    write(store, b"big", BULK)
    replica.ship(home)
    write(store, b"big", b"x" + BULK[1:])
    for depth in Depth:
        replica.ship(home, depth=depth)
        assert replica.sent < 400_000
    with closing(Store(replica.restore(tmp_path / "next") / "store.sqlite3")) as moved:
        write(moved, b"copy", BULK)
        replica.ship(tmp_path / "next")

    assert replica.sent < 30_000


def test_merging_keeps_the_chain_short(home, store):
    replica = Replica()
    for number in range(60):
        write(store, b"f%d" % number, b"x")
        replica.ship(home, depth=Depth(len(replica.chain) >= 8))

    assert len(replica.chain) <= 8


def test_a_purge_rewrites_the_packs_that_held_it(home, store):
    replica, secret = Replica(), random.Random(2).randbytes(100)
    write(store, b"big", BULK)
    write(store, b"secret-name", secret)
    replica.ship(home)
    assert any(secret in data for data in replica.objects.values())
    purge.purge(store, b"secret-name", AUTHOR)
    replica.ship(home)

    assert not any(secret in data or b"secret-name" in data for data in replica.objects.values())


@pytest.mark.parametrize("depth", Depth)
@pytest.mark.parametrize("loses_its_ledger", [False, True])
def test_files_beside_it_come_and_go(home, store, tmp_path, depth, loses_its_ledger):
    replica, files = Replica(), {"a.output": BULK[:600_000], "b.value": b"", "c.output": b"c"}
    replica.ship(home)
    for name, data in (files | {"d.request": b"env"}).items():
        (home / "executions" / name).write_bytes(data)
        replica.ship(home, "executions/")
    (home / "executions" / "c.output").unlink()
    replica.ship(home, "executions/c.output", is_committed=False)
    for path in home.glob("ledger*") if loses_its_ledger else ():
        path.unlink()
    replica.ship(home, depth=depth)

    assert beside(replica.restore(tmp_path / "next")) == {
        n: files[n] for n in ("a.output", "b.value")
    }


def test_an_artifact_that_changes_meanwhile_is_not_shipped_torn(home, store):
    (repository := home / "artifacts" / ("0" * 32)).mkdir(parents=True)
    (repository / "packed-refs").write_text("old")
    with pytest.raises(Changing):
        Export(home, lambda: "a", lambda *_: (repository / "HEAD").touch()).run(
            [], (), Depth.APPEND
        )


def test_damage_is_an_error_and_does_not_spread(home, store, tmp_path):
    replica = Replica()
    write(store, b"f", BULK[:100])
    replica.ship(home)
    store.db.rows("UPDATE chunks SET data = x'00'")
    with pytest.raises(DeskhandError, match="does not match its hash"):
        replica.ship(home, depth=Depth.REBASE)
    replica.objects = {name: data[:-1] + b"?" for name, data in replica.objects.items()}
    with pytest.raises(DeskhandError, match="is damaged"):
        replica.restore(tmp_path / "next")
