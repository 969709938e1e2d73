"""Watches a whole scratch disk. It needs root, and names the inode and the writer.

Unlike inotify, it sees a write through a link that has since gone. Unlike a further overlay layer
for each command, it works beside a running job, and nothing is remounted.
"""

import logging
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from computerd import linux
from computerd.files.watch import REUSED, Cause, Event, Watch
from computerd.inside import processes

log = logging.getLogger(__name__)

# These are MODIFY, ATTRIB, MOVE_SELF and CLOSE_WRITE. Only the last follows a mapping's writes.
_CONTENT = 0x2 | 0x4 | 0x800 | 0x8
_NAMES = 0x40 | 0x80 | 0x100 | 0x200  # These are MOVED_FROM, MOVED_TO, CREATE and DELETE.
_OVERFLOW, _ON_DIRECTORIES = 0x4000, 0x40000000
_WITH_NAME = 2
_EVENT = struct.Struct("=I2xHQ4xi")
_RECORD = struct.Struct("=BxH8xI4xII")  # An ext4 handle is an inode's number and generation.
_HANDLE_AT = 20


class Fanotify(Watch):
    def __init__(self, disk: Path) -> None:
        super().__init__(linux.open_fanotify())
        self._disk = os.open(disk, os.O_DIRECTORY)  # Its path may change.
        self._writers: dict[int, Cause] = {}  # The key is a process id.
        self._generations: dict[int, int] = {}

    def _listen(self) -> bool:
        linux.watch_file_system(self._fd, self._disk, _CONTENT | _NAMES | _ON_DIRECTORIES)
        return True

    def _stop_listening(self) -> None:
        super()._stop_listening()
        linux.watch_file_system(self._fd, self._disk, 0)

    def close(self) -> None:
        super().close()
        os.close(self._disk)

    def _parse(self, data: bytes) -> int:
        start = counted = 0
        self._writers.clear()
        if self._causes is None:
            self._generations.clear()
        while start < len(data) and self._events is not None:
            length, fixed, mask, pid = _EVENT.unpack_from(data, start)
            subjects = dict(_subjects(mask, data[start + fixed : start + length]))
            if self._causes is not None and pid != os.getpid():  # A push is nobody's work.
                self._note_writer(subjects, pid)
            self._add_events(subjects)
            if mask & _OVERFLOW:
                self._stop_listening()
            start, counted = start + length, counted + fixed  # Some kernels count only this.
        return counted if self._events is not None else len(data)

    def _note_writer(self, subjects: dict[Event, int], pid: int) -> None:
        assert self._causes is not None
        if pid not in self._writers:
            try:
                self._writers[pid] = processes.mark_of(pid)
            except OSError:
                self._writers[pid] = self._exit_window
        for event, generation in subjects.items():
            ino, name = event
            # ext4 gives a new file the number of the one that was just deleted.
            if not name and self._generations.setdefault(ino, generation) != generation:
                self._generations[ino] = generation
                self._causes[event] = {REUSED}
            self._add_cause(event, self._writers[pid])


def _subjects(mask: int, records: bytes) -> Iterator[tuple[Event, int]]:
    while records:
        kind, size, handle_size, ino, generation = _RECORD.unpack_from(records)
        if kind == _WITH_NAME and mask & _NAMES:
            yield (ino, records[_HANDLE_AT + handle_size : size].partition(b"\0")[0]), generation
        elif kind != _WITH_NAME or mask & _ON_DIRECTORIES:
            yield (ino, b""), generation
        records = records[size:]


def start(disk: Path, probe: Path, changes: Path) -> Fanotify | None:
    """Returns a watch only if it sees a write to `probe`. That takes Linux 6.5 on an overlay,
    and 5.9 in copy mode."""
    try:
        watch = Fanotify(disk)
    except OSError as error:
        log.info("Every capture will scan all changed files: %s", error)
        return None
    with suppress(OSError), probe.open("xb", 0) as file:
        try:
            watch.events()
            file.write(b"1")
            if ((changes / probe.name).stat().st_ino, b"") in (watch.events() or ()):
                return watch
        finally:
            probe.unlink()
    log.info("Every capture will scan all changed files: fanotify does not report their writes")
    watch.close()
    return None
