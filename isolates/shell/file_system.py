"""The files as bashkit itself sees them: for redirections, globs, `cd`, `[[` and `source`."""

from collections.abc import Callable

from isolates.limits import MIB, SHELL_OUTPUT_BYTES
from isolates.shell import codec, programs
from isolates.shell.errors import FileError, Unsupported
from isolates.shell.link import Files, Stat
from workspaces.store.nodes import DIRECTORY, FILE

INPUTS = "/dev/.stdin/"
_OWN = ("/", "/bin", "/usr", "/usr/bin", "/dev", INPUTS.rstrip("/"))
_STORED = ("workspace", "tmp")


def too_much_output() -> Unsupported:
    return Unsupported(f"room for more than {SHELL_OUTPUT_BYTES // MIB} MiB of output")


class FileSystem:
    """Paths and contents arrive and leave in the form that `codec` gives them."""

    def __init__(self, files: Files, prepare: Callable[[str], str]) -> None:
        self.inputs: dict[str, bytes] = {}  # This holds the stdin of each shell that has one.
        self.has_dot_dot = False  # A script has a .. that bashkit would resolve by its spelling.
        self._files = files
        self._prepare = prepare
        self._unfinished: dict[str, codec.Outward] = {}

    def _program(self, path: str) -> bytes | None:
        directory, _, name = path.rpartition("/")
        if directory in ("/bin", "/usr/bin") and programs.exists(name):
            return f'__spawn {name} "$@"\n'.encode()
        return self.inputs.get(path)

    def _stored(self, path: str) -> str:
        if path.split("/")[1] not in _STORED:
            raise FileError("ENOENT", path)
        return codec.word_out(path)

    def stat(self, path: str) -> Stat:
        if path in _OWN:
            return Stat(DIRECTORY, 0o755, 0, 4096, 1, 0)
        if (content := self._program(path)) is not None:
            return Stat(FILE, 0o755, 0, len(content), 1, 0)
        if path.startswith("/dev/") and path != "/dev/null":
            raise Unsupported(f"{path} in a redirection or a test")
        return self._files.stat(self._stored(path), follow=path.endswith(codec.SCRIPT))

    def readlink(self, path: str) -> str:
        stored = self._stored(path)
        leads_to_directory = self._files.is_dir(stored)  # This refuses a link that leads outside.
        if leads_to_directory and self.has_dot_dot:
            raise Unsupported(f"a way to follow .. after the link {stored}")
        return codec.name_in(self._files.call("readlink", stored))

    def scan(self, path: str) -> list[tuple[str, Stat]]:
        if path.split("/")[1] not in _STORED:
            raise Unsupported(f"{path}, since it sees only /workspace and an empty /tmp")
        found = self._files.scan(self._stored(path))
        if self._files.link.is_attempt and any(codec.name_in(name) != name for name, _ in found):
            raise Unsupported("bash's way to match and sort names with unusual characters")
        return [(codec.name_in(name), stat) for name, stat in found]

    def read(self, path: str) -> bytes:
        if (content := self._program(path)) is not None:
            return content
        content = self._files.read(self._stored(path))
        if path.endswith(codec.SCRIPT):
            return self._prepare(codec.text(content)).encode()
        return codec.inward(content)

    def write(self, path: str, data: bytes, append: bool) -> None:
        if len(data) >= SHELL_OUTPUT_BYTES:
            raise too_much_output()
        stored = codec.word_out(path)
        if path.endswith(codec.RELEASE):
            self._files.call("release", stored)
        self._write(stored, data, append)
        if path.endswith(codec.HOLD) and stored[:5] != "/dev/":
            self._files.call("hold", stored)

    def _write(self, stored: str, data: bytes, append: bool) -> None:
        stream = self._unfinished.pop(stored, None)
        if not append:
            self._files.write(stored, codec.outward(data))
            return
        # A stream comes in pieces, which may end inside a character.
        stream = stream or codec.Outward()
        if data := stream.feed(data):
            self._files.append(stored, data)
        else:
            self._files.call("append", stored)
        if stream.held:
            self._unfinished[stored] = stream

    def flush(self) -> None:
        for path, stream in self._unfinished.items():
            self._files.append(path, stream.feed(b"", last=True))

    def remove(self, path: str) -> None:
        self._files.call("unlink", codec.word_out(path))
