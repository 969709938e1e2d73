"""Local folders for tests, and a terminal."""

import os
import pty
import subprocess
import termios
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.parts import need_program, need_root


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


@contextmanager
def ignoring_case(folder):
    """A real exFAT disk."""
    need_root()
    make, mount = need_program("mkfs.exfat"), need_program("mount.exfat-fuse")
    image, top = folder / "disk.img", folder / "disk"
    top.mkdir()
    with image.open("wb") as file:
        file.truncate(8 << 20)
    subprocess.run([make, image], check=True, capture_output=True)
    device = subprocess.check_output(["losetup", "--find", "--show", image], text=True).strip()
    try:
        subprocess.run([mount, device, top], check=True, capture_output=True)
        try:
            yield top
        finally:
            subprocess.run(["umount", top], check=True)
    finally:
        subprocess.run(["losetup", "--detach", device], check=True)
