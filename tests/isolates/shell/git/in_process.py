"""The shell's isolate on a draft, with no server."""

import os
from contextlib import closing
from typing import NamedTuple

from isolates.host import Run
from isolates.limits import Limits
from primitives import frames
from tests.isolates.shell.git import real
from tests.trees import describe_disk, describe_tree


class Done(NamedTuple):
    stdout: str
    stderr: str
    exit_code: int
    error: Exception | None


class Shell:
    """Every script sees what the ones before it have written."""

    def __init__(self, pool, draft, view):
        self._pool, self.draft, self._view = pool, draft, view

    def run(self, script):
        limits, output = Limits(), {1: bytearray(), 2: bytearray()}
        request = {"source": script, "cwd": "/workspace", "env": real.DATES}
        with closing(self._pool.take("shell", limits.memory_bytes)) as isolate:
            run = Run(isolate, limits, lambda stream, data: output[stream].extend(data))
            ending = run.serve(frames.encode(request), 100_000, self._view)
        printed = (data.decode(errors="replace") for data in output.values())
        return Done(*printed, ending.exit_code, ending.error)

    def upload(self, top):
        for path, (kind, mode, data) in describe_disk(top).items():
            if kind == "directory":
                self.draft.mkdir(path, mode=mode)
            else:
                self.draft.write(path, self.draft.staging.add([data]), mode=mode)

    def download(self, top):
        top.mkdir(parents=True)
        for name, (kind, mode, data) in describe_tree(self.draft).items():
            path = top / os.fsdecode(name)
            if kind == "symlink":
                path.symlink_to(os.fsdecode(data))
                continue
            path.mkdir() if kind == "directory" else path.write_bytes(data)
            path.chmod(mode)
        return top
