import subprocess
import sys

import pytest

from primitives.errors import DeskhandError
from tests.texts import JAPANESE, SAMPLES, SETTINGS
from workspaces.store import text

CODE = "    result = compute(the_first_value, the_second_value)  # Add them to the total.\n"


@pytest.mark.parametrize(("name", "codec", "sample"), SAMPLES, ids=[one[0] for one in SAMPLES])
@pytest.mark.parametrize("lines", [0, 100, 5000])
def test_an_encoding_is_found_however_much_code_surrounds_the_text(name, codec, sample, lines):
    whole = CODE * lines + sample + CODE * lines
    data = whole.encode(codec)
    reader = text.Reader(data[at : at + 1001] for at in range(0, len(data), 1001))

    assert b"".join(reader) == whole.encode()
    assert (reader.encoding, reader.encoding.name) == (text.sniff(data), name)


@pytest.mark.parametrize("form", ["\x1b[31m{}\x1b[0m", "{}\x1a"])
def test_a_terminals_codes_do_not_hide_the_encoding(form):
    assert text.sniff(form.format(JAPANESE).encode("sjis")).name == "Shift_JIS"


@pytest.mark.parametrize("line", ["price £5", "mañana", "£100", "1,Ibáñez", "café"])
def test_windows_1252_wins_a_close_guess(line):
    assert text.sniff((CODE * 80 + line).encode("cp1252")).name == "Windows-1252"


@pytest.mark.parametrize("start", [JAPANESE, "# Résumé \u2013 naïve café ✓\n"])
@pytest.mark.parametrize("stray", [b"\xff", b"caf\xe9"])
def test_a_stray_byte_does_not_change_the_encoding_of_utf8(start, stray):
    assert text.sniff(start.encode() + stray + b"\nport = 80\n") == text.UTF8
    assert text.sniff(stray + b"\n" + start.encode()) == text.UTF8


def test_a_file_that_declares_its_encoding_is_believed():
    assert text.sniff(b"# coding: latin-1\nprice = '\xa35'\n").decode(b"\xa3") == "£"


@pytest.mark.parametrize("data", [b"\0" * 64, b"a" * 99 + b"\0", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"])
def test_binary_files_have_no_text(data):
    assert (text.sniff(data), list(text.Reader([data]))) == (None, [])


@pytest.mark.parametrize("shift", range(3))
def test_a_character_cut_by_the_end_of_the_sample_is_not_a_stray_byte(shift):
    assert text.sniff(b"a" * shift + "€".encode() * 30_000) == text.UTF8


def test_a_guess_reads_only_the_start_of_an_endless_file():
    assert text.Reader(iter(lambda: JAPANESE.encode("sjis"), None)).encoding.name == "Shift_JIS"


def test_utf8_does_not_load_the_detector():
    program = (
        "import sys; from workspaces.store import edits, search, text; "
        "text.sniff('é'.encode()); text.sniff(b'a'); print('chardet' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False\n"


def test_encodings_are_named_as_people_spell_them():
    spelled = {"sjis": "Shift_JIS", "CP936": "GBK", "latin1": "ISO-8859-1", "utf-16le": "UTF-16 LE"}

    assert {one: text.named(one).name for one in spelled} == spelled
    assert [text.named(one.name) for one in text.CHOICES] == text.CHOICES
    for name in ("rot13", "zlib", "utf-7", "nonsense", "a\0", "\udcff"):
        with pytest.raises(DeskhandError, match="Known: UTF-8, "):
            text.named(name)


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        (b"a", "é".encode(), ""),
        (b"a", SETTINGS.encode("gbk"), "Read as GBK, which is a guess."),
        ("a".encode("utf-16"), b"", "Read as UTF-16 LE."),
        (b"a", "a".encode("utf-8-sig"), "Encoding changed from UTF-8 to UTF-8 with BOM."),
        (
            b"caf\xe9",
            b"caf\xe9\nGr\xfc\xdfe f\xfcr 5 \x80",
            "Read as Windows-1252, which is a guess.",
        ),
        (
            JAPANESE.encode("sjis"),
            JAPANESE.encode("euc_jp"),
            "Encoding changed from Shift_JIS to EUC-JP.",
        ),
    ],
)
def test_two_versions_are_said_to_differ_in_encoding_only_if_they_do(old, new, note):
    assert text.comparable((old, new))[1] == note
