"""Finds the source of what a module imports: a file of the workspace, or one of the admin's."""

import codecs
from collections.abc import Callable
from functools import cache

from isolates.calls import Reply, call
from isolates.files import Files
from isolates.limits import Limits
from primitives.errors import DeskhandError

# Node's modules are of three kinds: those that only compute, those that would reach the host and
# are refused, and the four that the runtime replaces.
PURE = """
    assert assert/strict async_hooks buffer crypto events path path/posix querystring readline
    readline/promises stream stream/consumers stream/promises stream/web string_decoder timers
    timers/promises url util util/types zlib
""".split()
HOST_MODULES = """
    child_process cluster dgram dns http http2 https inspector module net os perf_hooks repl tls
    tty v8 vm wasi worker_threads
""".split()
BUILT_IN = {*PURE, "fs", "fs/promises", "process", "console", *HOST_MODULES}

_BOMS = ((codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"), (b"", "utf-8-sig"))


class Modules:
    def __init__(self, files: Files, named: Callable[[], dict[str, str]], limits: Limits) -> None:
        self._files, self._named, self._limits = files, cache(named), limits
        self._count = self._bytes = 0

    def _admit(self, size: int) -> None:
        self._count += 1
        self._bytes += size
        self._limits.check("modules", self._count)
        self._limits.check("module_bytes", self._bytes)

    @call
    def file_module(self, path: str) -> Reply:
        self._admit(self._files.size_of(path))
        data = self._files.read_whole(path)
        encoding = next(name for mark, name in _BOMS if data.startswith(mark))
        try:
            return Reply(None, data.decode(encoding).encode())
        except UnicodeDecodeError as error:
            message = f"It is not UTF-8, or UTF-16 with a byte order mark, at byte {error.start}."
            raise DeskhandError("EINVAL", message) from None

    @call
    def named_module(self, name: str) -> Reply:
        if name not in self._named():
            raise DeskhandError("ENOENT", ", ".join(sorted(self._named())) or "none")
        self._admit(len(source := self._named()[name].encode()))
        return Reply(None, source)
