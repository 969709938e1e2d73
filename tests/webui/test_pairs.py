import pytest
from django.forms import ValidationError
from hypothesis import example, given
from hypothesis import strategies as st

from webui.pairs import Pairs, Reading

TRICKY = st.lists(st.sampled_from([*"an=#'\" \\\n\t$.:\ufeff", "C:", "${a}", "export "])).map(
    "".join
)


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("A=8080 # note", "8080"),
        ('A=8080\t# it\'s "so"', "8080"),
        ("A= # none", ""),
        ("A=#fff", "#fff"),
        ("A=http://h/p?q=1#part", "http://h/p?q=1#part"),
        ('A="x # y" # note', "x # y"),
        ("A='x'# note", "x"),
        ("\ufeff# title\r\n\r\n  export\tA = two words \r\n", "two words"),
        ('declare -x A="\\$5 \\"each\\""', '$5 "each"'),
        ("A=it's", "it's"),
        ('A={"a": "b"}', '{"a": "b"}'),
        ("A=''", ""),
        ('A=""', ""),
        (r"A=C:\new", r"C:\new"),
        (r'A="C:\new"', r"C:\new"),
        (r'A="C:\Users\tom\" # home', "C:\\Users\\tom\\"),
        (r'A="C:\\new"', r"C:\new"),
        (r'A=".\tools"', r".\tools"),
        (r'A="%APPDATA%\npm"', r"%APPDATA%\npm"),
        (r'A="\\nas\temp"', r"\\nas\temp"),
        (r"A='\\nas\temp'", r"\\nas\temp"),
        (r'A="^\d+\.\d+$"', r"^\d+\.\d+$"),
        (r'A="\u00e9\ud83d\ude00"', "é😀"),
        (
            'A="-----BEGIN\r\nkey==\r\n# no comment\r\n-----END"',
            "-----BEGIN\nkey==\n# no comment\n-----END",
        ),
        ("A='one\ntwo'", "one\ntwo"),
        ("HOST=db\nA=postgres://${HOST}/app", "postgres://db/app"),
        ('NAME=Shop\nA="${NAME} \\${NAME}"', "Shop ${NAME}"),
        ("B=1\nA='${B}'", "${B}"),
    ],
)
def test_a_plain_line_is_read_without_a_note(typed, value):
    read = Reading().read(typed)

    assert (read.pairs["A"], read.notes) == (value, [])


@pytest.mark.parametrize(
    ("typed", "value", "note"),
    [
        (r'A="one\ntwo"', "one\ntwo", "line break"),
        ("A=bug #12", "bug", "comment"),
        ("A=${HOME}/bin", "${HOME}/bin", "no line above"),
        ("A=$PATH:/opt", "$PATH:/opt", "kept as typed"),
        ('A="$(date)"', "$(date)", "kept as typed"),
        ("A=${B:-1}", "${B:-1}", "kept as typed"),
        ("A=“x”", "“x”", "quotes were kept"),
        ("A=1\nA=2", "2", "A: the later"),
    ],
)
def test_a_line_that_could_mean_something_else_gets_a_note(typed, value, note):
    read = Reading().read(typed)

    assert read.pairs["A"] == value
    assert [note in one for one in read.notes] == [True]


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ("A='x\ny'\nB: 1", "Line 3 has no ="),
        ("=1", "Line 1 has no name"),
        ('A="open\nB="x"', "Line 1 has a quote"),
        ("A='x' y", "Line 1 has a quote"),
        (r'A="logs\new\data"', "Line 1 has backslashes"),
        ("A=x\n" + "A=${A}${A}\n" * 40, "Line 18 makes the values too long"),
    ],
)
def test_a_line_that_cannot_be_read_is_named(typed, problem):
    with pytest.raises(ValidationError, match=problem):
        Reading().read(typed)


@given(
    st.dictionaries(st.text(min_size=1), st.text()) | st.dictionaries(TRICKY.filter(bool), TRICKY)
)
@example({"a": "C:\n'", "b": "\\a\n'", "c": "${a}", "d": "\\\\a\\b'\r"})
def test_any_pairs_come_back_from_the_form_as_they_were(pairs):
    assert Pairs().to_python(Pairs().prepare_value(pairs)) == pairs
