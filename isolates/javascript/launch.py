"""Starts Deno with no permissions, and hands it the runtime."""

import base64
import os
from functools import cache
from pathlib import Path
from stat import S_IXOTH

import deno

from isolates import confine
from isolates.javascript.modules import HOST_MODULES, PURE
from isolates.limits import MIB
from primitives import frames

_RUNTIME = Path(__file__).with_name("runtime")
_RESERVED_BYTES = 768 * MIB  # An idle V8 counts 560 MB against the kernel's limit.
_FLAGS = "--no-prompt --no-config --no-lock --no-npm --no-remote --deny-import --no-check"
# Below a path that is no directory, localStorage and caches cannot write without permission.
_ENVIRONMENT = {
    "DENO_DIR": "/dev/null/deno",
    "TMPDIR": "/dev/null/tmp",
    "DENO_NO_UPDATE_CHECK": "1",
    "NO_COLOR": "1",
    "TZ": "UTC",
}


@cache
def runtime_frame() -> bytes:
    """Returns the first frame, which holds the runtime's modules, since Deno may read no file."""
    sources = {path.name: path.read_text() for path in _RUNTIME.glob("*.js")}
    lists = f"export const PURE = new Set({PURE}), HOST_MODULES = new Set({HOST_MODULES});"
    return frames.encode(sources | {"built-in.js": lists})


@cache
def program() -> tuple[str, str]:
    """Returns Deno's binary and its main module. Agent code is never the main module, because that
    module's static imports read host files despite the permissions."""
    boot = base64.b64encode((_RUNTIME / "boot.js").read_bytes()).decode()
    return deno.find_deno_bin(), f"data:text/javascript;base64,{boot}"


def main(memory_bytes: int) -> None:
    path, boot = program()
    # The binary is opened first, since the user nobody may be unable to reach the installation.
    binary = os.open(path, os.O_RDONLY) if os.execve in os.supports_fd else path
    heap = f"--v8-flags=--max-old-space-size={max(memory_bytes // MIB * 3 // 4, 16)}"
    confine.limit_process(
        memory_bytes + _RESERVED_BYTES, as_nobody=bool(os.stat(binary).st_mode & S_IXOTH)
    )
    confine.limit_calls("javascript")
    os.execve(binary, ["deno", "run", *_FLAGS.split(), heap, boot], _ENVIRONMENT)
