import fnmatch
import re
from contextlib import closing
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from primitives.errors import DeskhandError
from tests.workspaces.store.writing import AUTHOR, put, write
from workspaces.store import Store, search
from workspaces.store.globs import Globs
from workspaces.store.schema import CHUNK_BYTES
from workspaces.store.search import SHOWN_BYTES, compile_query, grep_file


@pytest.mark.parametrize(
    ("pattern", "matches", "misses"),
    [
        (b"*.py", [b"a.py", b"d/.a.py", b"\xff\n.py"], [b"a.pyc", b"a.py/b"]),
        (b"d/*", [b"d/a"], [b"d/a/b", b"x/d/a"]),
        (b"/a", [b"a"], [b"d/a"]),
        (b"./a", [b"a"], [b"d/a"]),
        (b"d/**/a", [b"d/a", b"d/x/y/a"], [b"d/xa"]),
        (b"{src,lib}/**", [b"src/a", b"lib/a/b"], [b"src", b"bin/a"]),
        (b"[!a-c]?", ["dé".encode()], [b"ax", b"d"]),
        (rb"\*(.)+", [b"*(.)+"], [b"a(.)+"]),
        (b"[", [b"["], [b""]),
    ],
)
def test_globs(pattern, matches, misses):
    assert [path for path in matches + misses if Globs([pattern]).match(path)] == matches


@given(st.text("ab*?[]!.", min_size=1, max_size=6), st.text("ab[]!.", min_size=1, max_size=4))
def test_a_glob_on_one_name_agrees_with_fnmatch(pattern, name):
    assert Globs([pattern.encode()]).match(name.encode()) == fnmatch.fnmatchcase(name, pattern)


@pytest.mark.parametrize("pattern", [b"{a,b", b"[z-a]"])
def test_a_broken_glob_is_refused(pattern):
    with pytest.raises(DeskhandError, match="glob"):
        Globs([pattern])


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    with closing(Store.create(tmp_path_factory.mktemp("s") / "store", AUTHOR)) as store:
        yield store


@given(
    lines=st.lists(st.sampled_from(["", "hit", "a hit!", "miss", "x" * (CHUNK_BYTES - 3)])),
    pattern=st.sampled_from(["hit", "^hit$", "^$", r"\Ahit", r"t\s*m"]),
    context=st.integers(0, 3),
    first=st.integers(1, 4),
)
def test_grep_agrees_with_a_line_by_line_search(shared_store, lines, pattern, context, first):
    shown = [line[:SHOWN_BYTES] for line in lines]
    expected = [
        (at + 1, line, shown[max(at - context, 0) : at], shown[at + 1 : at + 1 + context])
        for at, line in enumerate(lines)
        if at + 1 >= first and re.search(pattern, line)
    ]
    query = compile_query(pattern.encode(), regex=True, ignore_case=False)
    with shared_store.draft() as draft:
        entry = put(draft, b"f", "".join(line + "\n" for line in lines).encode())
        found = list(grep_file(draft, entry, query, context, first))

    assert [(m.line, m.text, m.before, m.after) for m in found] == expected


def test_a_match_deep_in_a_huge_line_is_shown(store):
    write(store, {b"f": b"x" * (9 << 20) + b"needle" + b"x" * (9 << 20) + b"\nneedle"})
    tree, query = store.tree(), compile_query(b"needle", regex=False, ignore_case=False)
    first, second = grep_file(tree, tree.find(b"f"), query)

    assert (first.line, "needle" in first.text, len(first.text)) == (1, True, SHOWN_BYTES)
    assert (second.line, second.text) == (2, "needle")


@pytest.mark.parametrize(
    "query",
    ["a", "^a", "a$", "^$", "é", r"\Ab", r"b\z", "^.$", r"a\b", "zz", "(?-m)^b", "(?i-m:a$)"],
)
def test_the_prefilter_drops_no_file_that_has_a_match(store, query):
    pieces = [*map(str.encode, "ab\n\r\0é\ufeff"), b"\xe9", b"\xff\xfe", b"b" * 99]
    write(store, {b"%d" % n: b"".join(some) for n, some in enumerate(product(pieces, repeat=3))})
    tree, compiled = (
        store.tree(),
        search.compile_query(query.encode(), regex=True, ignore_case=False),
    )
    everything = list(tree.walk(tree.find(b"")))
    dropped = {*everything} - {*search.candidates(tree, iter(everything), compiled)}

    assert not [entry for entry in dropped if list(search.grep_file(tree, entry, compiled))]
    assert dropped or re.search(r"\\[Az]|-m", query)


@pytest.mark.parametrize("pattern", ["café.*", "cafe\u0301.*", "caf?.txt", "caf[é].txt"])
def test_a_glob_finds_an_accent_in_either_form(pattern):
    names = ["café.txt", "cafe\u0301.txt", "CAFÉ.txt"]

    assert [name for name in names if Globs([pattern.encode()]).match(name.encode())] == names[:2]
