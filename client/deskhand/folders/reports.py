"""What a push or a pull tells its caller, as it goes and at the end."""

from collections.abc import Callable
from dataclasses import dataclass, field

Progress = Callable[[str, int, int], None]  # The stage, the bytes done, and the bytes in all.


class Meter:
    def __init__(self, progress: Progress | None, stage: str, total: int) -> None:
        self._progress, self._stage, self._total = progress, stage, total
        self.done = 0

    def add(self, size: int) -> None:
        self.done += size
        if self._progress:
            self._progress(self._stage, self.done, self._total)


@dataclass(frozen=True)
class Skip:
    path: str
    reason: str
    is_failure: bool = True  # False for what is never copied, such as a socket.


@dataclass
class Report:
    """Paths are relative to the folder. `revision` is the one that a pull read, or the last that
    a push made."""

    revision: int | None = None
    added: list[str] = field(default_factory=list)
    modified: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    unchanged: int = 0
    size: int = 0  # Of the files that were copied.

    @property
    def ok(self) -> bool:
        return not any(skip.is_failure for skip in self.skipped)
