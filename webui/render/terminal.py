"""Turns a command's output into HTML with its colours.

The server does this for live and finished commands alike, so there is one parser for escape
sequences, and a page never gets all of a huge output.
"""

import re
from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from html import escape
from itertools import groupby
from typing import NamedTuple

from execution.screen import Run, Screen
from primitives.output import STREAMS, Record
from webui.render.plain import size, visible_lines

KEPT_BYTES = 128 << 10  # One step keeps this much at each end of what it reads.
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


@lru_cache(1000)
def _recoloured(classes: str, parameters: str) -> str:
    style = {name.rstrip("0123456789"): name for name in classes.split()}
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
    return " ".join(sorted(style.values(), key=lambda name: (name[:2] == "bg", name)))


def _html(runs: list[Run]) -> str:
    html = []
    for (stream, colours), alike in groupby(runs, lambda run: run[0]):
        text = escape(visible_lines("".join(text for _, text in alike)))
        classes = f"{'stderr' * (stream == 2)} {colours}".strip()
        html.append(f'<span class="{classes}">{text}</span>' if classes else text)
    return "".join(html)


class Step(NamedTuple):
    settled: str  # The page appends this HTML.
    open: str  # This is the HTML of the last lines, which the next step replaces.


class Terminal:
    def __init__(self) -> None:
        self._screen = Screen(recolour=_recoloured)

    def step(self, records: Iterable[Record], *, is_last: bool = False) -> Step:
        """Renders the next records. If they are long, it keeps only their start and their end."""
        room, skipped, held = KEPT_BYTES, 0, 0
        tail: deque[tuple[int, bytes]] = deque()
        for _, stream, data, _ in (one for one in records if one.stream in STREAMS):
            if room:
                self._screen.write(stream, data[:room])
            data, room = data[room:], max(room - len(data), 0)
            tail.append((stream, data))
            held += len(data)
            while held > KEPT_BYTES:
                stream, oldest = tail.popleft()
                cut = min(len(oldest), held - KEPT_BYTES)
                held, skipped = held - cut, skipped + cut
                if oldest[cut:]:
                    tail.appendleft((stream, oldest[cut:]))
        before = ""
        if skipped:
            self._screen.settle("\n")
            gap = f'<span class="gap">{size(skipped)} left out here</span>\n'
            before = _html(self._screen.take_settled()) + gap
        for stream, data in tail:
            self._screen.write(stream, data)
        for stream in STREAMS if is_last else ():
            self._screen.write(stream, b"", is_last=True)
        return Step(before + _html(self._screen.take_settled()), _html(self._screen.open_rows()))
