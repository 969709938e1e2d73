from contextlib import ExitStack, closing, suppress

from hypothesis import given
from hypothesis import strategies as st

from primitives.errors import DeskhandError
from tests.trees import describe_tree
from workspaces.store import Author, Store, fsck, lineage, three_way
from workspaces.store.fork import fork
from workspaces.store.lineage import Side
from workspaces.store.replay import FAIL, OVERWRITE, SKIP, Options

_AUTHOR = Author("test", "edit")
_PATHS = st.sampled_from([b"a", b"b", b"a/a", b"a/b", b"b/a", b"a/a/a"])
_TEXTS = st.lists(st.sampled_from([b"1\n", b"2\n"]), min_size=4, max_size=5).map(b"-\n".join)
_EDITS = st.lists(st.tuples(st.integers(0, 6), _PATHS, _PATHS, _TEXTS), max_size=4)


def _edit(store, edits):
    for kind, path, other, text in edits:

        def change(draft, kind=kind, path=path, other=other, text=text):
            match kind:
                case 0:
                    draft.remove(path, recursive=True)
                case 1:
                    draft.move(path, other, parents=True)
                case 2:
                    draft.mkdir(path, parents=True)
                case 3:
                    draft.link(path, other, parents=True)
                case 4:
                    draft.chmod(path, 0o700)
                case _:
                    draft.write(path, draft.staging.add([text]), parents=True)

        with suppress(DeskhandError):
            store.edit(_AUTHOR, change)


def _merge(stores, into, choice):
    target, source = (
        Side(stores[n], n, stores[n].head().number) for n in (into, *{*stores} - {into})
    )

    def make_author(result, record):
        return Author("test", lineage.MERGE, detail=record | {"changes": result.changes})

    return three_way.merge(
        target, source, into == "fork", Options(None, choice), make_author
    ).result


_ROUNDS = st.tuples(
    _EDITS, _EDITS, st.permutations(["parent", "fork"]), st.sampled_from([SKIP, OVERWRITE])
)


@given(_EDITS, st.lists(_ROUNDS, min_size=1, max_size=2))
def test_merging_there_and_back_leaves_both_alike(tmp_path_factory, start, rounds):
    folder = tmp_path_factory.mktemp("pair")
    with ExitStack() as opened:
        parent = opened.enter_context(closing(Store.create(folder / "p" / "store", _AUTHOR)))
        _edit(parent, start)
        fork(parent.tree(), folder / "f" / "store", _AUTHOR)
        forked = opened.enter_context(closing(Store(folder / "f" / "store")))
        stores = {"parent": parent, "fork": forked}
        for ours, theirs, (first, second), choice in rounds:
            _edit(parent, ours)
            _edit(forked, theirs)
            _merge(stores, first, choice)
            merged = describe_tree(stores[first].tree())
            assert _merge(stores, first, FAIL).revision is None
            _merge(stores, second, FAIL)

            assert describe_tree(parent.tree()) == describe_tree(forked.tree()) == merged
        assert [fsck.fsck(store.db.path) for store in stores.values()] == [[], []]
