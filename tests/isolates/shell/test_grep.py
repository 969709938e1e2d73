from contextlib import suppress

import regex
from hypothesis import given
from hypothesis import strategies as st

from isolates.shell import patterns
from isolates.shell.commands.grep import _longest_literal
from isolates.shell.errors import Failure, Unsupported
from tests.archives import member, tar_of
from tests.harness.server import checked

PIECES = [*"aabb.*+?^$|()", "\\w", "\\?", "\\|", "\\\\", "{0}", "\\{0\\}", "[ab]", "\\(", "\\)"]


@given(pieces=st.lists(st.sampled_from(PIECES), max_size=7), extended=st.booleans())
def test_every_line_that_matches_holds_the_needle(pieces, extended):
    pattern = "".join(pieces)
    lines = [f"{n:b}"[1:].replace("0", "a").replace("1", "b") for n in range(1, 128)]
    with suppress(Failure, Unsupported, regex.error):
        compiled = regex.compile(patterns.translate(pattern, extended=extended, by_line=True))

        assert all(_longest_literal(pattern) in line for line in lines if compiled.search(line))


def test_a_search_of_many_files_finds_stored_large_and_new_ones(workspace):
    files = {f"d{n % 3}/{n:04}": b"needle\n" * (n % 700 == 0) + b"%d" % n for n in range(4500)}
    files["d1/large"] = b"hay\n" * 100_000 + b"needle"
    checked(workspace.upload(tar_of(*(member(name, data) for name, data in files.items()))))
    found = workspace.sh("echo needle >> d2/0002; grep -rl 'ne*dle'", backend="shell")

    assert found.split() == sorted(["d2/0002", *(n for n in files if b"needle" in files[n])])
