"""The files inside a `.git` directory. One that is absent reads as empty."""

from collections.abc import Iterator
from contextlib import suppress

from isolates.shell import codec
from isolates.shell.errors import FileError
from isolates.shell.git.names import parent
from isolates.shell.link import Files, Stat

_ABSENT = ("ENOENT", "ENOTDIR", "EISDIR")


class GitDir:
    def __init__(self, files: Files, path: str) -> None:
        self.path = path
        self.files = Files(files.link, path)

    def read(self, name: str) -> bytes | None:
        try:
            return self.files.read(name)
        except FileError as problem:
            if problem.code not in _ABSENT:
                raise
            return None

    def text(self, name: str) -> str:
        return codec.text(self.read(name) or b"")

    def scan(self, name: str) -> list[tuple[str, Stat]]:
        try:
            return self.files.scan(name)
        except FileError as problem:
            if problem.code not in _ABSENT:
                raise
            return []

    def below(self, name: str) -> Iterator[str]:
        for child, stat in self.scan(name):
            yield from self.below(f"{name}/{child}") if stat.is_dir else [f"{name}/{child}"]

    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> None:
        """A run that is killed is still committed, so each file is replaced in one step."""
        data = codec.raw(content) if isinstance(content, str) else content
        try:
            self.files.replace(name, data, mode)
        except FileError as problem:
            if problem.code != "ENOENT":
                raise
            self.files.make_directories(parent(name))
            self.files.replace(name, data, mode)

    def append(self, name: str, line: str) -> None:
        if self.files.try_stat(name):
            self.files.append(name, codec.raw(line))
        else:
            self.write(name, line)

    def remove(self, *names: str) -> None:
        for name in names:
            try:
                self.files.call("unlink", name)
            except FileError as problem:
                if problem.code not in _ABSENT:
                    raise

    def prune(self, name: str, keep: int) -> None:
        """Removes the empty directories above a name, except for the first `keep` levels."""
        with suppress(FileError):
            while (name := parent(name)).count("/") >= keep:
                self.files.call("rmdir", name, False)
