import codecs

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from primitives.errors import DeskhandError
from tests.texts import JAPANESE, SETTINGS
from workspaces.store import edits, text
from workspaces.store.documents import Document, with_lf

_ENDS = st.sampled_from(["\n", "\r\n", "\r"])
_TEXTS = st.lists(st.sampled_from(["a", "b c", "é", " €"]) | _ENDS).map("".join)
_CODECS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
_NARROW = st.sampled_from([one for one in text.CHOICES if not one.is_wide])
_JUNK = st.binary(max_size=30).map(lambda data: data.translate(None, b"\0<>"))


def read(data, name):
    return Document.of(data, text.named(name))


@given(st.binary() | st.builds(str.encode, _TEXTS, _CODECS), st.none() | _NARROW)
def test_any_text_that_is_saved_untouched_keeps_every_byte(data, encoding):
    document = Document.of(data, encoding)
    assume(document)
    assert document.edited(document.text.replace("\n", "\r\n")) == data


@given(_TEXTS, _TEXTS, _CODECS)
def test_an_edit_reads_back_as_it_was_typed(old, typed, codec):
    saved = read(f"é{old}".encode(codec), codec).edited(typed)
    assert with_lf(saved.decode(codec)) == with_lf(typed)


@given(_JUNK, _JUNK, _JUNK, _NARROW)
def test_in_any_wrong_encoding_only_the_edited_bytes_change(before, between, after, encoding):
    def saved(first, second):
        return b"%s <%s> %s <%s> %s" % (before, first, between, second, after)

    data, wanted = saved(b"one", b"two"), saved(b"1", b"2 + 2")
    document = Document.of(data, encoding)
    typed = document.text.replace("<one>", "<1>").replace("<two>", "<2 + 2>")
    whole = [edits.Edit(document.text, typed)]

    assert document.edited(typed) == edits.apply(data, whole, encoding).data == wanted


@pytest.mark.parametrize(
    ("old", "name", "typed", "new"),
    [
        (b"a\r\nb\nc\r\n", "utf-8", "a\nB\nnew\nc\n", b"a\r\nB\nnew\nc\r\n"),
        (b"a\r\nb", "utf-8", "a\nb\nc", b"a\r\nb\r\nc"),
        (b"a\rb\r", "utf-8", "a\nc\nb\n", b"a\rc\rb\r"),
        (b"\xc3\xa9\n\xe9 x", "utf-8", "é\n\ufffd ü", b"\xc3\xa9\n\xe9 \xc3\xbc"),
        (b"a\n\xe9\x81", "cp1252", "ü\né\ufffd", b"\xfc\n\xe9\x81"),
        (codecs.BOM_UTF8, "utf-8", "x", codecs.BOM_UTF8 + b"x"),
        # Moved text keeps its bytes: Python would write 髙 as EE E0, and GBK has no emoji.
        (b"\xfb\xfc\na\nb\n", "sjis", "a\nb\n髙!\n", b"a\nb\n\xfb\xfc!\n"),
        (b"\xff\na\nb\n", "utf-8", "a\nb\n\ufffd\n", b"a\nb\n\xff\n"),
        ("😀\na\nb\n".encode("gb18030"), "gbk", "a\nb\n😀\n", "a\nb\n😀\n".encode("gb18030")),
    ],
)
def test_what_was_not_edited_keeps_its_bytes(old, name, typed, new):
    assert read(old, name).edited(typed) == new


@pytest.mark.parametrize(
    ("old", "name", "typed", "said"),
    [
        (SETTINGS.encode("gbk"), "gbk", f"a\n{SETTINGS}😀", "Line 7 has '😀', .* GBK, cannot hold"),
        (b"a", "euc-jp", "¥", "cannot hold"),  # Python would write a backslash.
        (
            b"\xfe\xff\na\nb\n",
            "utf-8",
            "a\nb\n\ufffd\ufffd\n",
            "Line 3 .* cannot be typed or moved",
        ),
        (b"\x95 x", "sjis", "\ufffdx", "would join"),
    ],
)
def test_what_would_not_read_back_is_refused(old, name, typed, said):
    with pytest.raises(DeskhandError, match=said):
        read(old, name).edited(typed)


def test_converting_keeps_the_text_and_its_line_ends_or_is_refused():
    saved = JAPANESE.replace("\n", "\r\n")
    damaged = read(saved.encode("sjis") + b"\x81 ", "sjis")

    assert Document.of(saved.encode("sjis")).converted(f"{JAPANESE}😀") == f"{saved}😀".encode()
    assert damaged.converted(JAPANESE) == saved.encode()
    with pytest.raises(DeskhandError, match=r"Line 3 .* would lose them"):
        damaged.converted(damaged.text)
