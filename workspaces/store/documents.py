"""A whole text file, which is edited as text with LF and keeps every byte that was not edited.

That holds even if it is read in the wrong encoding, since text that stays is never encoded anew.
"""

import posixpath
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from primitives.errors import DeskhandError
from workspaces.store import lines
from workspaces.store.text import UTF8, Encoding, sniff

BLANKS = " \t\xa0"
_INVALID = "\ufffd"  # It stands for bytes that are not valid in the encoding.
_EFFORT = 2_000_000
_WORDY_CHARACTERS = 20_000
_END = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(r".*\n|.+")
_WORD = re.compile(rf"\w+|[{BLANKS}]+|.", re.S)

Point = tuple[int, int]  # It is a line and a column, from 0.


class Splice(NamedTuple):
    start: Point
    end: Point
    text: str


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def locator(rows: list[str]) -> Callable[[int], Point]:
    """Finds the point for an offset in the text that these rows make."""
    starts = [0, *accumulate(len(row) + 1 for row in rows)]

    def point(offset: int) -> Point:
        row = bisect_right(starts, offset) - 1
        return row, offset - starts[row]

    return point


def _changed(old: list[str], new: list[str], effort: int) -> Iterator[tuple[int, str, str]]:
    """Yields each run of differing pieces: its offset, its old text and its new text."""
    starts = [0, *accumulate(map(len, old))]
    for was, now in lines.changes(old, new, effort=effort):
        if len(was) == len(now):
            yield from ((starts[a], old[a], new[b]) for a, b in zip(was, now, strict=True))
        else:
            yield (
                starts[was.start],
                "".join(old[was.start : was.stop]),
                "".join(new[now.start : now.stop]),
            )


def differences(old: str, new: str, by_word: bool, effort: int) -> Iterator[tuple[range, str]]:
    """`by_word` also spares what lies between two changes in a line, such as a file's quotes."""
    for at, was, now in _changed(_LINE.findall(old), _LINE.findall(new), effort):
        parts = [(0, was, now)]
        if by_word and len(was) + len(now) < _WORDY_CHARACTERS:
            share = effort * len(was) // max(len(old), 1)
            parts = list(_changed(_WORD.findall(was), _WORD.findall(now), share))
        for offset, before, after in parts:
            head = len(posixpath.commonprefix([before, after]))
            tail = len(posixpath.commonprefix([before[head:][::-1], after[head:][::-1]]))
            span = range(at + offset + head, at + offset + len(before) - tail)
            yield span, after[head : len(after) - tail]


class Document:
    def __init__(self, data: bytes = b"", encoding: Encoding = UTF8) -> None:
        self.data, self.encoding = data, encoding
        self._whole = encoding.decode(data[len(encoding.mark) :])
        self.text = with_lf(self._whole)

    @classmethod
    def of(cls, data: bytes, chosen: Encoding | None = None) -> "Document | None":
        """Returns None unless the data is text throughout."""
        document = (encoding := sniff(data, chosen)) and cls(data, encoding)
        return document if document and "\0" not in document.text else None

    @cached_property
    def rows(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _ends(self) -> list[str]:
        return _END.findall(self._whole)

    @cached_property
    def usual_end(self) -> str:
        return Counter(self._ends).most_common(1)[0][0] if self._ends else "\n"

    @cached_property
    def round_trips(self) -> bool:
        """Says whether encoding the text gives the same bytes. Invalid bytes prevent that, as does
        a character that the encoding writes in more than one way."""
        return self._whole.encode(self.encoding.codec, "replace") == self.data.removeprefix(
            self.encoding.mark
        )

    def edited(self, typed: str) -> bytes:
        """Returns the file with this text. Its line ends, whichever they are, become the file's."""
        point = locator(self.rows)
        found = differences(self.text, with_lf(typed), not self.round_trips, _EFFORT)
        splices = [Splice(point(span.start), point(span.stop), text) for span, text in found]
        return self.spliced(splices, parts_ends=True).data

    def converted(self, typed: str) -> bytes:
        """Returns the same as `edited`, in UTF-8."""
        if _INVALID in typed and not self.round_trips:
            line = with_lf(typed).partition(_INVALID)[0].count("\n") + 1
            raise DeskhandError(
                "EINVAL",
                f"Line {line} has bytes that are not valid {self.encoding.name}, shown as "
                f"{_INVALID}, and converting would lose them. Choose the file's true encoding, or "
                "remove them.",
            )
        return Document(self._whole.encode()).edited(typed)

    def spliced(self, splices: list[Splice], *, parts_ends: bool = False) -> "Document":
        """The splices are in order. Where one brings a CR and an LF together, `parts_ends` keeps
        them two line ends by adding an LF."""
        ends = [*self._ends, ""]
        starts = [0, *accumulate(len(r) + len(e) for r, e in zip(self.rows, ends, strict=True))]
        offsets = [starts[line] + column for splice in splices for line, column in splice[:2]]
        # Pieces that stay alternate with those that go.
        parts = list(self._cut([*offsets, len(self._whole)]))
        spellings = self._spellings(parts[1::2], (splice.text for splice in splices))
        pieces, shift = [parts[0]], 0
        for splice, following in zip(splices, parts[2::2], strict=True):
            line = splice.start[0]
            text = splice.text.replace("\n", ends[line] or ends[line - 1] or "\n")
            pieces += [(text, self._encoded(text, spellings, line + shift + 1)), following]
            shift += splice.text.count("\n") - (splice.end[0] - line)
        texts, data = [""], [self.encoding.mark]
        for text, raw in (piece for piece in pieces if piece[0]):
            if texts[-1].endswith("\r") and text.startswith("\n"):
                if not parts_ends:
                    raise _refusal("The file mixes CR and LF line ends, and two would join.")
                text, raw = f"\n{text}", self.encoding.encode("\n") + raw
            texts.append(text)
            data.append(raw)
        after = Document(b"".join(data), self.encoding)
        if after._whole != "".join(texts):
            raise _refusal(
                f"The change would join with the bytes beside it into other characters of "
                f"{self.encoding.name}. If the file is in another encoding, choose that."
            )
        return after

    def _cut(self, offsets: Iterable[int]) -> Iterator[tuple[str, bytes]]:
        """Gives the text up to each offset, with the bytes that it was read from."""
        done, at = 0, len(self.encoding.mark)
        for offset in offsets:
            text = self._whole[done:offset]
            end = len(self.data) if offset == len(self._whole) else self._after(self.data, at, text)
            yield text, self.data[at:end]
            done, at = offset, end

    def _after(self, data: bytes, at: int, text: str) -> int:
        """Finds where the bytes of this text end, given where they start."""
        if data.startswith(usual := text.encode(self.encoding.codec, "replace"), at):
            return at + len(usual)
        # A character has at most four bytes, and even a part of one reads as a further character.
        ends = range(at, min(at + 4 * len(text), len(data)) + 1)
        decode = self.encoding.decode
        return ends[bisect_right(ends, len(text), key=lambda end: len(decode(data[at:end]))) - 1]

    def _spellings(
        self, removed: list[tuple[str, bytes]], added: Iterable[str]
    ) -> dict[str, set[bytes]]:
        """Finds the bytes of characters that are only being moved, so that they keep them."""
        found: dict[str, set[bytes]] = {}
        if self.round_trips and not self.encoding.narrow_codec:
            return found
        wanted = {char for char in {*"".join(added)} if not char.isascii()}
        for text, raw in removed if wanted else ():
            done = at = 0
            for index in (index for index, char in enumerate(text) if char in wanted):
                start = self._after(raw, at, text[done:index])
                done, at = index + 1, self._after(raw, start, text[index])
                found.setdefault(text[index], set()).add(raw[start:at])
        return found

    def _encoded(self, text: str, spellings: dict[str, set[bytes]], line: int) -> bytes:
        table: dict[int, str] = {}  # It has the bytes as Latin-1, since `translate` is fast.
        for char in dict.fromkeys(text):
            known, name = spellings.get(char, set()), self.encoding.name
            if raw := min(known) if len(known) == 1 else self._new(char):
                table[ord(char)] = raw.decode("latin-1")
                continue
            where = line + with_lf(text.partition(char)[0]).count("\n")
            if char == _INVALID:
                raise _refusal(
                    f"Line {where} has {_INVALID}, which stands for bytes that are not valid "
                    f"{name} and cannot be typed or moved. If the file is in another encoding, "
                    "choose that."
                )
            problem = f"Line {where} has {char!r}, which the file's encoding, {name}, cannot hold."
            guess = " That encoding is a guess." * self.encoding.is_guess
            raise _refusal(problem + guess, encoding=name)
        return text.translate(table).encode("latin-1")

    def _new(self, char: str) -> bytes | None:
        """Some codecs write a look-alike for a character that they lack."""
        try:
            raw = self.encoding.encode(char)
        except UnicodeEncodeError:
            return None
        is_stand_in = char == _INVALID and not self.round_trips
        return raw if self.encoding.decode(raw) == char and not is_stand_in else None


def _refusal(problem: str, **more: object) -> DeskhandError:
    return DeskhandError("EINVAL", f"{problem} Nothing was changed.", None, **more)
