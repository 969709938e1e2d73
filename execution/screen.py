"""What a terminal would show of a command's output, for the web UI and for models alike.

A terminal emulator has a grid: it would wrap long lines and turn tabs into spaces, and text that is
copied from it no longer matches its file. A screen has rows of any length, and obeys only what
redraws them. It drops all other escape sequences, so clearing the terminal hides nothing.
"""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from primitives.output import STREAMS

HEIGHT = 40  # The cursor reaches this many rows.
_LONGEST_ROW = 4096  # A longer row can no longer be redrawn.
_FARTHEST_COLUMN = 200  # A short sequence must not make a long row of spaces.
_EXACT_BYTES = 1 << 20  # Past this, text only keeps the last frame of each line, which is quick.
_CONTROL = re.compile(rb"[\x1b\r\x08\a]")
_PIECE = re.compile(
    r"(?P<text>[^\x1b\r\b\a]+)|(?P<control>[\r\b\a])"
    r"|\x1b\[(?P<colours>[0-9;:]{0,200})m"
    r"|\x1b\[(?P<move>[0-9]{0,9}[A-GJK])"
    r"|\x1b\[[0-?]{0,200}[ -/]?[@-~]|\x1b\][^\a\x1b\n]{0,2000}(?:\a|\x1b\\)"
    r"|(?P<unfinished>\x1b(?:\[[0-?]{0,200}[ -/]?|\][^\a\x1b\n]{0,2000}\x1b?|[ -/])?\Z)"
    r"|\x1b[ -/]?[0-Z\\^-~]|\x1b"
)
_FRAMES = re.compile(rb"(?m)^[^\n]*(?=\r[^\n])|\x1b\[[0-?]{0,200}[@-~]|[\x1b\x08\a]")
_UPWARDS = re.compile(rb"\x1b\[[0-9]*[AF]")
_RUN = re.compile(r"(.)\1*", re.DOTALL)


class Style(NamedTuple):
    stream: int
    colours: str = ""


Run = tuple[Style, str]
# It takes the colours so far and the parameters of a sequence that sets them, and gives new ones.
Recolour = Callable[[str, str], str]


class _Row:
    """Each character of `text` has one in `styles`, which is the number of its style."""

    __slots__ = ("stream", "styles", "text")

    def __init__(self) -> None:
        self.text = self.styles = ""
        self.stream: int | None = None  # It is 0 if both streams have written here.

    def put(self, column: int, text: str, style: str, stream: int) -> None:
        end = column + len(text)
        self.text = self.text[:column].ljust(column) + text + self.text[end:]
        self.styles = (
            self.styles[:column].ljust(column, "\0") + style * len(text) + self.styles[end:]
        )
        self.stream = stream if self.stream in (None, stream) else 0

    def cut(self, column: int) -> None:
        self.text, self.styles = self.text[:column], self.styles[:column]


class Screen:
    """Two streams share it, but neither can erase what the other wrote."""

    def __init__(self, height: int = HEIGHT, recolour: Recolour = lambda *_: "") -> None:
        self._height, self._recolour = height, recolour
        self._decoders = {n: codecs.getincrementaldecoder("utf-8")("replace") for n in STREAMS}
        self._unfinished = dict.fromkeys(STREAMS, "")
        self._current = {stream: Style(stream) for stream in STREAMS}
        self._numbers = {Style(1): "\0"}
        self._settled: list[Run] = []
        self._rows = [_Row()]
        self._row = self._column = 0

    def write(self, stream: int, data: bytes, *, is_last: bool = False) -> None:
        text = self._unfinished[stream] + self._decoders[stream].decode(data, is_last)
        self._unfinished[stream] = ""
        for piece in _PIECE.finditer(text.replace("\r\n", "\n")):
            match piece.lastgroup:
                case "text":
                    self._print(stream, piece[0])
                case "colours":
                    colours = self._recolour(self._current[stream].colours, piece["colours"])
                    self._current[stream] = Style(stream, colours)
                case "move":
                    self._move(stream, piece["move"][-1], int(piece["move"][:-1] or 0))
                case "unfinished":
                    self._unfinished[stream] = piece[0]
                case "control" if piece[0] != "\a":
                    self._column = 0 if piece[0] == "\r" else max(self._column - 1, 0)

    def take_settled(self) -> list[Run]:
        """Returns what the cursor can no longer reach, once."""
        settled, self._settled = self._settled, []
        return settled

    def open_rows(self) -> list[Run]:
        """Returns what may still be redrawn. Empty rows below the cursor are left out."""
        last = max(n for n, row in enumerate(self._rows) if row.text or n == self._row)
        return [
            run
            for n, row in enumerate(self._rows[: last + 1])
            for run in self._runs(row, "\n" * (n < last))
        ]

    def settle(self, end: str = "") -> None:
        """Puts all rows out of the cursor's reach."""
        self._settled += [*self.open_rows(), (Style(1), end)]
        self._rows, self._row, self._column = [_Row()], 0, 0

    @property
    def open_count(self) -> int:
        return len(self._rows) - 1

    def _runs(self, row: _Row, end: str) -> Iterator[Run]:
        styles = list(self._numbers)
        for run in _RUN.finditer(row.styles):
            yield styles[ord(run[1])], row.text[run.start() : run.end()]
        yield Style(1), end

    def _print(self, stream: int, text: str) -> None:
        style = self._current[stream]
        number = self._numbers.setdefault(style, chr(len(self._numbers)))
        first, *lines = text.rsplit("\n", self._height + 1)
        if "\n" in first:  # Most of these lines would only scroll by.
            *reached, passed = first.split("\n", self._height)
            self._print(stream, "\n".join(reached))
            if len(reached) == self._height:
                self.settle("\n")
                self._settled.append((style, passed + "\n"))
                first, *lines = lines
            else:
                first, lines = "", [passed, *lines]
        for n, line in enumerate((first, *lines)):
            if n:
                self._feed_line()
            if line:
                self._own_row(stream).put(self._column, line, number, stream)
                self._column += len(line)
        if self._column > _LONGEST_ROW:
            self.settle()

    def _feed_line(self) -> None:
        self._row, self._column = self._row + 1, 0
        if self._row == len(self._rows):
            self._rows.append(_Row())
        if len(self._rows) > self._height:
            self._settled += self._runs(self._rows.pop(0), "\n")
            self._row -= 1

    def _own_row(self, stream: int) -> _Row:
        """Goes to a new row at the bottom, if the cursor is on what the other stream wrote."""
        row = self._rows[self._row]
        if self._column < len(row.text) and row.stream != stream:
            self._row, self._column = len(self._rows) - 1, 0
            if self._rows[-1].text:
                self._feed_line()
        return self._rows[self._row]

    def _move(self, stream: int, how: str, count: int) -> None:
        steps, row = max(count, 1), self._rows[self._row]
        if how in "ABEF":
            wanted = self._row + (steps if how in "BE" else -steps)
            self._row = min(max(wanted, 0), len(self._rows) - 1)
            self._column *= how in "AB"
        elif how in "CDG":
            wanted = {"C": self._column + steps, "D": self._column - steps, "G": steps - 1}[how]
            self._column = min(max(wanted, 0), max(len(row.text), _FARTHEST_COLUMN))
        elif row.stream != stream and row.text:
            return
        elif how == "K" and count == 1:
            row.put(0, " " * min(self._column + 1, len(row.text)), "\0", stream)
        elif how == "K":
            row.cut(0 if count else self._column)
        elif not count:
            row.cut(self._column)
            for below in self._rows[self._row + 1 :]:
                below.cut(0 if below.stream == stream else len(below.text))


def _text(runs: list[Run]) -> str:
    return "".join(text for _, text in runs)


def texts(pieces: Iterable[tuple[int, bytes]], height: int = HEIGHT) -> Iterator[str]:
    """Takes pieces of streams, and yields the screen's text as it settles. With a height of 1,
    each line of the output stays one line."""
    screen, room = Screen(height), _EXACT_BYTES
    for stream, data in pieces:
        screen.write(stream, data if room > 0 else _FRAMES.sub(b"", data))
        room -= len(data)
        yield _text(screen.take_settled())
    for stream in STREAMS:
        screen.write(stream, b"", is_last=True)
    screen.settle()
    yield _text(screen.take_settled())


def lines_behind(data: bytes, rows: int) -> int:
    """Returns how many lines of the output it took to fill so many rows."""
    screen, count = Screen(), 0
    for count, line in enumerate(data.split(b"\n") if _UPWARDS.search(data) else (), 1):
        screen.write(1, line + b"\n")
        if (rows := rows - _text(screen.take_settled()).count("\n")) <= screen.open_count:
            return count
    return count or rows


def text_of(data: bytes) -> str:
    return "".join(texts([(1, data)])) if _CONTROL.search(data) else data.decode(errors="replace")
