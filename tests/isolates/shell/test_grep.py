import string
import sys

import pytest
import regex
from hypothesis import assume, given
from hypothesis import strategies as st

from isolates.literal_prefilter import may_contain
from isolates.shell import patterns
from isolates.shell.commands.grep import _longest_literal
from isolates.shell.errors import Failure, Unsupported
from tests.archives import member, tar_of
from tests.harness.server import checked
from tests.properties import unless_refused

PIECES = [*"aabb.*+?^$|()", "\\w", "\\?", "\\|", "\\\\", "{0}", "\\{0\\}", "[ab]", "\\(", "\\)"]


@given(pieces=st.lists(st.sampled_from(PIECES), max_size=7), extended=st.booleans())
def test_every_line_that_matches_holds_the_prefilters_literal(pieces, extended):
    pattern = "".join(pieces)
    lines = [f"{n:b}"[1:].replace("0", "a").replace("1", "b") for n in range(1, 128)]
    with unless_refused(Failure, Unsupported, regex.error):
        compiled = regex.compile(patterns.translate(pattern, extended=extended, by_line=True))

    matching = [line for line in lines if compiled.search(line)]
    assume(matching)

    assert [line for line in matching if _longest_literal(pattern) not in line] == []


@pytest.mark.parametrize(
    ("pattern", "extended", "literal", "matching"),
    [
        ("abb*", False, "ab", ["ab", "abb", "aba"]),
        ("^aba?$", True, "ab", ["ab", "aba"]),
        ("aba\\{0\\}b", False, "ab", ["abb"]),
        ("a.a", False, "", ["aba"]),
        ("abb|^a$", True, "", ["a", "abb"]),
    ],
)
def test_a_usual_pattern_is_accepted_and_has_its_literal(pattern, extended, literal, matching):
    compiled = regex.compile(patterns.translate(pattern, extended=extended, by_line=True))

    assert list(filter(compiled.search, ["a", "ab", "abb", "aba"])) == matching
    assert _longest_literal(pattern) == literal


def test_no_letter_that_matches_in_any_case_is_ruled_out():
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    for letter in string.ascii_letters:
        found = regex.findall(letter, everything, regex.IGNORECASE)

        assert len(found) >= 2
        assert all(may_contain(letter.encode(), True, one.encode()) for one in found)
    assert not may_contain(b"Kiss", True, "KïSS \u2014".encode())


def test_a_search_in_any_case_finds_every_spelling(workspace):
    files = {"a": "TASK", "b": "task", "c": "ta\u017fk", "d": "tusk", "e": "ÉTÉ"}
    checked(workspace.upload(tar_of(*(member(name, s.encode()) for name, s in files.items()))))
    found = workspace.sh("grep -rli Task; grep -rli 'TA.K$'; grep -rli été", backend="shell")

    assert found.split() == [*"abcabce"]


@pytest.mark.parametrize("options", ["-v", "-iv"])
def test_lines_before_a_late_nul_are_never_dropped_in_silence(workspace, options):
    workspace.write("f", b"hay hay\n" * 20_000 + b"\0\n")
    reply = workspace.exec(f"grep {options} needle f", backend="shell")

    assert reply["error"]["code"] == "ENOTSUP"


def test_reading_ends_with_the_last_line_of_context(workspace):
    source = "{ printf 'ERR\\nb\\n'; yes; } | grep -i -m1 -A1 err"

    assert workspace.sh(source, backend="shell") == "ERR\nb\n"


def test_a_search_of_many_files_finds_stored_large_and_new_ones(workspace):
    files = {f"d{n % 3}/{n:04}": b"needle\n" * (n % 700 == 0) + b"%d" % n for n in range(4500)}
    files["d1/large"] = b"hay\n" * 100_000 + b"needle"
    checked(workspace.upload(tar_of(*(member(name, data) for name, data in files.items()))))
    found = workspace.sh("echo needle >> d2/0002; grep -rl 'ne*dle'", backend="shell")

    assert found.split() == sorted(["d2/0002", *(n for n in files if b"needle" in files[n])])
