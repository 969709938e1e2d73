"""Runs a script in a real isolate, with this process as its host and no server."""

from contextlib import closing
from typing import NamedTuple

from isolates.host import Ending, Run
from isolates.limits import Limits
from primitives import frames

LIMITS = Limits()


class Ran(NamedTuple):
    stdout: bytes
    stderr: bytes
    ending: Ending


def run_in_shell(pool, view, source, *, cwd="/workspace", stdin=b"", **fields):
    output = {1: bytearray(), 2: bytearray()}
    start = frames.encode({"source": source, "cwd": cwd, "env": {}, **fields}, stdin)
    with closing(pool.take("shell", LIMITS.memory_bytes)) as isolate:
        run = Run(isolate, LIMITS, lambda stream, data: output[stream].extend(data))
        ending = run.serve(start, 60_000, view)
    return Ran(bytes(output[1]), bytes(output[2]), ending)
