"""Ids, modes and trees, and the people and messages in commits and tags."""

import re
from binascii import hexlify, unhexlify
from typing import NamedTuple

from dulwich.objects import Commit, ObjectID, ShaFile, Tree, format_timezone
from dulwich.pack import obj_sha

from isolates.shell.codec import text
from isolates.shell.git.errors import fatal

Id = ObjectID  # An id is 40 hex digits, as bytes.
Item = tuple[int, Id]  # An item is a mode and an id.
FileMap = dict[str, Item]  # It has every file of a tree, by its whole path.

ZERO = Id(b"0" * 40)
EMPTY_TREE = Id(b"4b825dc642cb6eb9a060e54bf8d69288fbee4904")
EMPTY_BLOB = Id(b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391")
REGULAR, EXECUTABLE, LINK, GITLINK, TREE = 0o100644, 0o100755, 0o120000, 0o160000, 0o40000
ID = re.compile(r"[0-9a-f]{40}")


def hash_object(kind: type[ShaFile], data: bytes) -> Id:
    return Id(hexlify(obj_sha(kind.type_num, data)))


def is_regular(item: Item) -> bool:
    return item[0] in (REGULAR, EXECUTABLE)


def build_trees(files: FileMap) -> list[bytes]:
    """Each tree comes after those that it names, so the last is the top.

    Every status builds them, and dulwich's `commit_tree` takes three times as long.
    """
    lines: dict[bytes, list[tuple[bytes, bytes]]] = {b"": []}
    for path, (mode, oid) in files.items():
        directory, _, name = path.encode("utf-8", "surrogateescape").rpartition(b"/")
        above = directory
        while above not in lines:
            lines[above] = []
            above = above.rpartition(b"/")[0]
        lines[directory].append((name, b"%o %s\0%s" % (mode, name, unhexlify(oid))))
    for both in filter(files.__contains__, map(text, lines)):
        raise fatal(f"'{both}' appears as both a file and as a directory")
    trees = []
    for directory in sorted(lines, reverse=True):
        trees.append(b"".join([line for _, line in sorted(lines[directory])]))
        above, _, name = directory.rpartition(b"/")
        digest = obj_sha(Tree.type_num, trees[-1])
        lines[above].append((name + b"/", b"40000 %s\0%s" % (name, digest)))
    return trees


class Person(NamedTuple):
    identity: bytes  # It reads `Name <email>`.
    time: int
    offset: int  # The time zone is so many seconds east of UTC.

    @property
    def name(self) -> str:
        return text(self.identity).partition("<")[0].strip()

    @property
    def email(self) -> str:
        return text(self.identity).partition("<")[2].partition(">")[0]

    @property
    def address(self) -> str:
        return f"{self.name} <{self.email}>"

    def __str__(self) -> str:
        return f"{self.address} {self.time} {format_timezone(self.offset).decode()}"


def person_of(commit: Commit, role: str) -> Person:
    if role == "author":
        return Person(commit.author or b"", commit.author_time or 0, commit.author_timezone or 0)
    return Person(commit.committer, commit.commit_time, commit.commit_timezone)


def message_of(commit: Commit) -> str:
    return text(commit.message or b"")


def split_message(commit: Commit) -> tuple[str, str]:
    """Returns the subject, as one line, and the body."""
    first, *rest = re.split(r"\n(?:[ \t\r]*\n)+", message_of(commit).lstrip("\n"), maxsplit=1)
    return " ".join(line.rstrip() for line in first.rstrip().split("\n")), "".join(rest)


def clean_message(message: str, *, comments: bool = True) -> str:
    """dulwich's `stripspace` would also remove the indent of each line."""
    lines = (line.rstrip(" \t\r") for line in message.split("\n") if comments or line[:1] != "#")
    body = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
    return body and f"{body}\n"
