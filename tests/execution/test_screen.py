import pyte
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execution import screen

_MOVES = [f"\x1b[{count}{how}" for how in "ACDFG" for count in ("", "2")]
_PIECES = ["a", "bcd", "é", "\n", "\r", "\r\n", "\b", "\x1b[31m", "\x1b[J", "\a", *_MOVES]
_PIECES += ["\x1b[K", "\x1b[1K", "\x1b[2K", "\x1b]0;title\a", "\x1b[?25l"]


def trimmed(rows):
    return "\n".join(row.rstrip() for row in rows).rstrip()


@given(st.lists(st.sampled_from(_PIECES), max_size=39).map("".join))
def test_it_shows_what_a_terminal_emulator_does(printed):
    terminal = pyte.Screen(120, 40)
    pyte.Stream(terminal).feed(printed.replace("\n", "\r\n"))

    assert trimmed(screen.text_of(printed.encode()).split("\n")) == trimmed(terminal.display)


@given(
    st.lists(st.sampled_from(["a", "\n", "b\n" * 3, "c\n" * 9, "\x1b[2A", "\r"])).map("".join),
    st.integers(1, 4),
)
def test_many_lines_at_once_give_what_one_at_a_time_does(printed, height):
    def shown(pieces):
        return "".join(screen.texts(((1, piece.encode()) for piece in pieces), height))

    assert shown([printed]) == shown(printed)


@pytest.mark.parametrize(
    ("pieces", "shown"),
    [
        ([(1, b"\x1b[1mall:\n\tcc  \n" + b"x" * 9000)], "all:\n\tcc  \n" + "x" * 9000),
        ([(1, b"kept\n\x1b[H\x1b[2J\x1b[3Jnew")], "kept\nnew"),
        ([(1, b"\x1b[999999999Cx")], " " * 200 + "x"),
        ([(1, b"answer"), (2, b"\x1b[2K\rbar"), (2, b"\rBAR")], "answer\nBAR"),
        ([(2, b"bar\n"), (1, b"answer\n"), (2, b"\x1b[2A\x1b[JBAR")], "BAR\nanswer"),
        ([(1, b"answer\n"), (2, b"\x1b[Abar")], "answer\nbar"),
    ],
    ids=range(6),
)
def test_it_keeps_what_a_grid_or_the_other_stream_would_lose(pieces, shown):
    assert "".join(screen.texts(pieces)) == shown
