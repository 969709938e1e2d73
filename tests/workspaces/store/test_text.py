import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workspaces.store import text
from workspaces.store.text import Document

_ENDS = st.sampled_from(["\n", "\r\n", "\r"])
_TEXTS = st.lists(st.sampled_from(["a", "b c", "é", " €"]) | _ENDS).map("".join)
_CODECS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])


@given(st.binary() | st.builds(str.encode, _TEXTS, _CODECS))
def test_any_text_that_is_saved_untouched_keeps_every_byte(data):
    document = Document.of(data)
    assert document is None or document.edited(document.text.replace("\n", "\r\n")) == data


@given(_TEXTS, _TEXTS, _CODECS)
def test_an_edit_reads_back_as_it_was_typed(old, typed, codec):
    saved = Document.of(f"é{old}".encode(codec)).edited(typed)

    def plain(some):
        return some.replace("\r\n", "\n").replace("\r", "\n")

    assert plain(saved.decode(codec)) == plain(typed)


@pytest.mark.parametrize(
    ("old", "typed", "new"),
    [
        (b"a\r\nb\nc\r\n", "a\nB\nnew\nc\n", b"a\r\nB\nnew\r\nc\r\n"),
        (b"a\r\nb", "a\nb\nc", b"a\r\nb\r\nc"),
        (b"a\rb\r", "a\nc\nb\n", b"a\rc\rb\r"),
        ("é é\n".encode() + b"\xe9\nx", "é é\né\nü", "é é\n".encode() + b"\xe9\n" + "ü".encode()),
        (b"a" * 9000 + b"\n\xe9\x81", "ü\né\x81", b"\xfc\n\xe9\x81"),
        (codecs.BOM_UTF8, "x", codecs.BOM_UTF8 + b"x"),
    ],
)
def test_lines_that_were_not_edited_keep_their_ends_and_their_bytes(old, typed, new):
    assert Document.of(old).edited(typed) == new


@pytest.mark.parametrize("data", [b"\0" * 64, b"\1\0\2\0" * 8, b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"])
def test_numbers_are_not_taken_for_utf16(data):
    assert text.sniff(data) is None


def test_a_character_cut_by_the_end_of_the_sample_is_not_a_stray_byte():
    assert text.sniff(b"a" * (text.SNIFFED_BYTES - 1) + "€".encode()) == text.UTF8
