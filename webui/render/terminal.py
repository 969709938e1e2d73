"""Turns a command's output into HTML with its colours, and drops other escape sequences.

The server does this for live and finished commands alike, so there is one parser for escape
sequences, and a page never gets all of a huge output.
"""

import codecs
import re
from collections import deque
from collections.abc import Iterable
from html import escape
from typing import NamedTuple

from primitives.output import STREAMS, Record
from webui.render.plain import size, visible_lines

KEPT_BYTES = 128 << 10  # One step keeps this much at each end of what it reads.
_MAX_OPEN_LINE = 4096  # A longer line can no longer be redrawn.
_PIECE = re.compile(
    r"(?P<text>[^\x1b\r\b\a]+)|(?P<control>[\r\b\a])"
    r"|\x1b\[(?P<colours>[0-9;:]{0,200})m"
    r"|\x1b\[[0-?]{0,200}[ -/]?[@-~]|\x1b\][^\a\x1b\n]{0,2000}(?:\a|\x1b\\)"
    r"|(?P<unfinished>\x1b(?:\[[0-?]{0,200}[ -/]?|\][^\a\x1b\n]{0,2000}\x1b?|[ -/])?\Z)"
    r"|\x1b[ -/]?[0-Z\\^-~]|\x1b"
)
_SWITCHES = {1: "bold", 2: "dim", 3: "italic", 4: "underline", 7: "inverse"}
_RESETS = {22: ("bold", "dim"), 23: ("italic",), 24: ("underline",), 27: ("inverse",)}
_RESETS |= {39: ("fg",), 49: ("bg",)}


def _nearest(red: int, green: int, blue: int) -> int:
    """Picks one of the eight basic colours, since the Content-Security-Policy bans inline
    styles."""
    high, low = max(red, green, blue), min(red, green, blue)
    if high - low < high / 4 or not high:
        return 7 if high > 150 else 0
    return sum(1 << bit for bit, part in enumerate((red, green, blue)) if 2 * part > high + low)


def _indexed(number: int) -> int:
    if number < 16:
        return number % 8
    if number >= 232:
        return 7 if number > 246 else 0
    cube = number - 16
    return _nearest(*(51 * part for part in (cube // 36, cube // 6 % 6, cube % 6)))


def _restyle(style: dict[str, str], parameters: str) -> None:
    codes = (int(part or 0) for part in re.split("[;:]+", parameters))
    for code in codes:
        if code == 0:
            style.clear()
        elif code in _SWITCHES:
            style[_SWITCHES[code]] = _SWITCHES[code]
        elif code in _RESETS:
            for name in _RESETS[code]:
                style.pop(name, None)
        elif code // 10 in (3, 4, 9, 10):
            side, colour = "fg" if code // 10 in (3, 9) else "bg", code % 10
            if code in (38, 48):
                is_indexed = next(codes, 0) == 5
                parts = [min(next(codes, 0), 255) for _ in range(1 if is_indexed else 3)]
                colour = _indexed(*parts) if is_indexed else _nearest(*parts)
            style[side] = f"{side}{colour}"


class Step(NamedTuple):
    settled: str  # The page appends this HTML.
    open: str  # This is the last line's HTML, which the next step replaces.


class Terminal:
    def __init__(self) -> None:
        self._decoders = {n: codecs.getincrementaldecoder("utf-8")("replace") for n in STREAMS}
        self._styles: dict[int, dict[str, str]] = {stream: {} for stream in STREAMS}
        self._held = dict.fromkeys(STREAMS, "")
        self._settled: list[str] = []
        self._line: list[tuple[str, str]] = []
        self._length = 0
        self._has_returned = False

    def step(self, records: Iterable[Record], *, is_last: bool = False) -> Step:
        """Renders the next records. If they are long, it keeps only their start and their end."""
        room, skipped, held = KEPT_BYTES, 0, 0
        tail: deque[tuple[int, bytes]] = deque()
        for _, stream, data, _ in (one for one in records if one.stream in STREAMS):
            if room:
                self._write(stream, data[:room])
            data, room = data[room:], max(room - len(data), 0)
            tail.append((stream, data))
            held += len(data)
            while held > KEPT_BYTES:
                stream, oldest = tail.popleft()
                cut = min(len(oldest), held - KEPT_BYTES)
                held, skipped = held - cut, skipped + cut
                if oldest[cut:]:
                    tail.appendleft((stream, oldest[cut:]))
        if skipped:
            self._settle("\n")
            self._settled.append(f'<span class="gap">{size(skipped)} left out here</span>\n')
        for stream, data in tail:
            self._write(stream, data)
        for stream in STREAMS if is_last else ():
            self._write(stream, b"", is_last=True)
        settled, self._settled = "".join(self._settled), []
        return Step(settled, self._html())

    def _write(self, stream: int, data: bytes, *, is_last: bool = False) -> None:
        text = self._held[stream] + self._decoders[stream].decode(data, is_last)
        style, self._held[stream] = self._styles[stream], ""
        for piece in _PIECE.finditer(text.replace("\r\n", "\n")):
            if piece.lastgroup == "text":
                self._print(" ".join([*["stderr"] * (stream == 2), *style.values()]), piece[0])
            elif piece.lastgroup == "colours":
                _restyle(style, piece["colours"])
            elif piece.lastgroup == "unfinished":
                self._held[stream] = piece[0]
            elif piece[0] == "\r":
                self._has_returned = True
            elif piece[0] == "\b" and self._line:
                classes, last = self._line.pop()
                self._line += [(classes, last[:-1])] * (len(last) > 1)

    def _print(self, classes: str, text: str) -> None:
        if self._has_returned and text[0] != "\n":  # A progress bar draws itself again.
            self._line, self._length, self._has_returned = [], 0, False
        whole, end, text = text.rpartition("\n")
        if end:
            self._line += [(classes, whole)] * bool(whole)
            self._settle(end)
        self._line += [(classes, text)] * bool(text)
        self._length += len(text)
        if self._length > _MAX_OPEN_LINE:
            self._settle("")

    def _settle(self, end: str) -> None:
        self._settled.append(self._html() + end)
        self._line, self._length, self._has_returned = [], 0, False

    def _html(self) -> str:
        texts = ((classes, escape(visible_lines(text))) for classes, text in self._line)
        return "".join(f'<span class="{c}">{text}</span>' if c else text for c, text in texts)
