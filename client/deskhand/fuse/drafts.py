"""What is written but not yet saved. It lies in a plain file under its own name from the first
byte on, so a failed save or a killed mount needs no recovery."""

import os
import shutil
import tempfile
import time
from pathlib import Path

from blake3 import blake3

from deskhand.fuse.contents import BLOCK_BYTES, Contents, damaged
from deskhand.fuse.tree import Node, raw

_LONGEST_PATH = 2048  # A longer one might not fit below the drafts' folder.


class Draft:
    def __init__(self, folder: Path, path: str) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self._top = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=folder))
        name = raw(path if len(raw(path)) <= _LONGEST_PATH else path.rpartition("/")[2])
        self.location = self._top / os.fsdecode(name)
        try:
            self.location.parent.mkdir(parents=True, exist_ok=True)
            self.descriptor = os.open(self.location, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError:
            shutil.rmtree(self._top)
            raise
        self.is_behind = False  # Its writer had not seen the version that it replaces.
        self.is_announced = False
        self.failure: Exception | None = None  # The last save ended so, and nothing came since.
        self.lost_write: OSError | None = None
        self.mode: int | None = None
        self.mtime_ns: int | None = None

    async def fill(self, contents: Contents, node: Node) -> None:
        """Copies the node's contents, or discards the draft."""
        try:
            for start in range(0, node.size, BLOCK_BYTES):
                self.write(start, await contents.read(node, start, BLOCK_BYTES))
            if node.size and self.hash() != node.hash:
                contents.drop(node.hash, node.size)
                raise damaged()
        except BaseException:
            self.discard()
            raise

    def write(self, offset: int, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[os.pwrite(self.descriptor, rest, offset + len(data) - len(rest)) :]
        except OSError as problem:
            self.lost_write = problem
            raise

    def hash(self) -> str:
        return blake3().update_mmap(self.location).hexdigest()

    def close(self) -> None:
        os.close(self.descriptor)

    def discard(self) -> None:
        self.close()
        shutil.rmtree(self._top, ignore_errors=True)
