"""Local folders for tests, and a terminal."""

import os
import pty
import termios
from contextlib import suppress
from pathlib import Path


def lay_out(top, files):
    for path, content in files.items():
        place = Path(top, path)
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(top)


def on_a_terminal(spawn, *words, streams=("stdin", "stdout", "stderr")):
    """All that the command showed there."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    process = spawn(*words, **dict.fromkeys(streams, theirs))
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # EIO, once it has ended.
        while piece := os.read(ours, 65536):
            shown += piece
    os.close(ours)
    assert process.wait() == 0, shown
    return shown
