"""What the server says of a text file's encoding."""

import codecs
from collections.abc import Iterable, Iterator

from deskhand.records import Record


class Encoding(Record):
    path: str
    revision: int
    encoding: str | None  # It is None for a file that is not text.
    codec: str | None
    bom: bool
    guessed: bool

    @property
    def notice(self) -> str:
        return f"Read as {self.encoding}{', which is a guess' * self.guessed}."

    def decode(self, pieces: Iterable[bytes], errors: str = "strict") -> Iterator[str]:
        """The text of the file's bytes, without a byte order mark."""
        texts = codecs.iterdecode(pieces, self.codec or "utf-8", errors)
        yield next(texts, "").removeprefix("\ufeff")
        yield from texts
