import codecs

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from primitives.errors import DeskhandError
from workspaces.store.edits import Edit, apply

SAVED = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
]
TEXT = st.text("ab \t\n’é😀", max_size=12)
BLANKS = st.text(" \t", max_size=3)


def edited(data, *pairs):
    return apply(data, [Edit(*pair) for pair in pairs]).data


@given(TEXT, TEXT, TEXT, TEXT, st.sampled_from(SAVED), st.sampled_from(["\n", "\r\n", "\r"]))
def test_an_exact_edit_is_a_replacement_in_the_files_own_form(before, old, new, after, saved, end):
    def stored(text):
        return saved[0] + f"first\n{text}".replace("\n", end).encode(saved[1])

    old = f"{old[:6]}X{old[6:]}"
    assume(old != new)

    assert edited(stored(before + old + after), (old, new)) == stored(before + new + after)


@given(
    st.lists(st.tuples(TEXT, BLANKS, BLANKS), max_size=3),
    TEXT,
    st.integers(0, 30),
    st.integers(0, 9),
)
def test_a_loose_edit_gives_the_new_text_but_for_what_was_forgiven(rows, put, at, cut):
    def plain(text):
        return [row.rstrip(" \t") for row in text.replace("’", "'").split("\n")]

    data, old = (
        "X’" + "".join(f"{row[0].strip()}{row[n]}\n" for row in rows) + "Y" for n in (1, 2)
    )
    old = old.replace("’", "'")
    new = old[:at] + put + old[at + cut :]
    assume(plain(old) != plain(new))

    assert plain(edited(data.encode(), (old, new)).decode()) == plain(new)


def test_characters_that_hold_the_byte_of_a_newline_are_no_lines():
    assert edited(("上" * 400_000 + "a").encode("utf-16"), ("a", "b")).endswith(b"b\0")


@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=5), st.randoms())
def test_a_batch_is_the_same_in_any_order(parts, chance):
    pairs = [(f"<{number}>", new) for number, (_, new) in enumerate(parts)]
    text = "".join(f"{gap}<{number}>" for number, (gap, _) in enumerate(parts))
    chance.shuffle(pairs)

    assert edited(text.encode(), *pairs).decode() == "".join(gap + new for gap, new in parts)


@pytest.mark.parametrize(
    ("data", "old", "new", "result"),
    [
        (b"a\r\nb\nc\rd", "a\nb\nc\nd", "a\nB\nC\nd", b"a\r\nB\nC\rd"),
        (b"a\r\nb\r\n", "a\r\nb", "a\r\nx\r\nb", b"a\r\nx\r\nb\r\n"),
        (b"Gr\xfc\xdfe = 1\n", "Grüße = 1", "Grüße = é", b"Gr\xfc\xdfe = \xe9\n"),
        (b"", "", "new", b"new"),
        (b"a\nb\n", "a\n", "", b"b\n"),
        # Loose matches keep the spaces and quotes of what they do not change.
        (
            b"if x:  \n    a\t\n    b\n",
            "if x:\n    a\n    b",
            "if x:\n    a\n    c",
            b"if x:  \n    a\t\n    c\n",
        ),
        ("say “hi” to 1".encode(), 'say "hi" to 1', 'say "hi" to 2', "say “hi” to 2".encode()),
        (b"it's 1", "it’s 1", "it’s 2", b"it's 2"),
        (b"a  \nb\n", "a\nb", "a + 1\nb", b"a + 1\nb\n"),
        (b"a  \nb\n", "a\nb", "a\nnew\nb", b"a  \nnew\nb\n"),
        (b"a\nb\nc", "a  \nb  ", "a  \nB", b"a\nB\nc"),
        (b"x = foo\n", "foo ", "foo bar", b"x = foo bar\n"),
        (b"a,\nb\n", "a, \nb", "a, b", b"a, b\n"),
        ("a = 'it’s'".encode(), "a = 'it's'", "b = 'it's' + x", "b = 'it’s' + x".encode()),
        (b"a  \nb\nc\n", "a\nb\n", "", b"c\n"),
        ("'a' ‘a’".encode(), "'a'", "'b'", "'b' ‘a’".encode()),
    ],
)
def test_untouched_bytes_stay(data, old, new, result):
    assert edited(data, (old, new)) == result


@pytest.mark.parametrize(
    ("data", "pairs", "said"),
    [
        (b"x\ny\nx\n", [("x", "z")], r"edits\[0\]: .* at lines 1, 3\."),
        (b"aaa", [("aa", "b")], "more than once"),
        (b"x \ny\nx\t\ny", [("x\ny", "z")], "at lines 1, 3"),
        (b"x\n" * 50, [("x", "z")], "10 and more"),
        (b"abc", [("ab", "1"), ("bc", "2")], r"edits\[1\]: It overlaps edits\[0\] at line 1"),
        (b"abc", [("a", "q"), ("q", "r")], r"edits\[1\]: old_text is not in the file"),
        (b"x\n\tcall()\n", [("x\n    call()", "y")], "at line 2"),
        (b"a\nb", [("b\n", "c\n")], "does not end in a newline"),
        (b"\rb\n", [("b", "")], "mixes CR and LF"),
        ("a\ncafe\u0301".encode(), [("café", "x")], r"Line 2 .* looks the same.*cafe\\u0301"),
        ("5\xa0kg".encode(), [("5 kg", "x")], "no-break space"),
        (b"abc", [("", "x")], "is empty"),
        (b"a\nb", [(" ", "x")], "not in the file"),
        (b"abc", [("b", "b")], "change nothing"),
        (b"\0\1\2", [("a", "b")], "not text"),
        (b"Gr\xfc\xdfe", [("Gr", "日")], "Windows-1252, cannot hold"),
        (b"\n" * 300_001, [("a", "b")], "300000 lines"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_says_why_and_where(data, pairs, said):
    with pytest.raises(DeskhandError, match=said):
        edited(data, *pairs)
