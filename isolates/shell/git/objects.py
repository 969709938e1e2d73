"""Commits, trees and tags as values. An id is 40 hex digits."""

import hashlib
import re
from typing import NamedTuple

from dulwich.errors import ObjectFormatException
from dulwich.objects import parse_tree

from isolates.shell.codec import raw, text
from isolates.shell.git.errors import fatal

ZERO = "0" * 40
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
REGULAR, EXECUTABLE, LINK, GITLINK, TREE = 0o100644, 0o100755, 0o120000, 0o160000, 0o40000
ID = re.compile(r"[0-9a-f]{40}")
_PERSON = re.compile(r"([^<]*)<([^>]*)>(?: +(-?[0-9]{1,11}) +([-+][0-9]{4}))?")

Item = tuple[int, str]  # A mode and an id.
Snapshot = dict[str, Item]  # Every file of a tree, by its whole path.


def identify(kind: str, data: bytes) -> str:
    digest = hashlib.sha1(b"%s %d\0" % (kind.encode(), len(data)), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


def is_regular(item: Item) -> bool:
    return item[0] in (REGULAR, EXECUTABLE)


class Person(NamedTuple):
    name: str
    email: str
    time: int
    zone: str

    @classmethod
    def parse(cls, line: str) -> "Person":
        if not (found := _PERSON.match(line)):
            return cls("", "", 0, "+0000")
        return cls(found[1].strip(), found[2], int(found[3] or 0), found[4] or "+0000")

    @property
    def address(self) -> str:
        return f"{self.name} <{self.email}>"

    def __str__(self) -> str:
        return f"{self.address} {self.time} {self.zone}"


def split_message(message: str) -> tuple[str, str]:
    """The subject, as one line, and the body."""
    first, *rest = re.split(r"\n(?:[ \t\r]*\n)+", message.lstrip("\n"), maxsplit=1)
    return " ".join(line.rstrip() for line in first.rstrip().split("\n")), "".join(rest)


def _fields(data: bytes) -> tuple[dict[str, list[str]], str]:
    head, _, message = text(data).partition("\n\n")
    fields: dict[str, list[str]] = {}
    for line in head.split("\n"):
        name, _, value = line.partition(" ")
        fields.setdefault(name, []).append(value)
    for name in ("tree", "parent", "object"):
        if not all(map(ID.fullmatch, fields.get(name, ()))):
            raise fatal(f"an object has a bad {name} line")
    return fields, message


class Commit(NamedTuple):
    tree: str
    parents: list[str]
    author: Person
    committer: Person
    message: str

    @classmethod
    def parse(cls, data: bytes) -> "Commit":
        fields, message = _fields(data)
        if "tree" not in fields:
            raise fatal("a commit has no tree")
        author, committer = (Person.parse(fields.get(n, [""])[0]) for n in ("author", "committer"))
        return cls(fields["tree"][0], fields.get("parent", []), author, committer, message)

    @property
    def subject(self) -> str:
        return split_message(self.message)[0]

    def __bytes__(self) -> bytes:
        parents = "".join(f"parent {parent}\n" for parent in self.parents)
        people = f"author {self.author}\ncommitter {self.committer}\n"
        return raw(f"tree {self.tree}\n{parents}{people}\n{self.message}")


class Tag(NamedTuple):
    target: str
    kind: str
    name: str
    tagger: Person
    message: str

    @classmethod
    def parse(cls, data: bytes) -> "Tag":
        fields, message = _fields(data)
        target, kind, name, tagger = (
            fields.get(key, [ZERO])[0] for key in ("object", "type", "tag", "tagger")
        )
        return cls(target, kind, name, Person.parse(tagger), message)

    def __bytes__(self) -> bytes:
        head = f"object {self.target}\ntype {self.kind}\ntag {self.name}\ntagger {self.tagger}\n"
        return raw(f"{head}\n{self.message}")


def tree_entries(data: bytes) -> list[tuple[str, int, str]]:
    try:
        entries = parse_tree(data, 20)
        return [(text(name), _usual_mode(mode), oid.decode()) for name, mode, oid in entries]
    except (ObjectFormatException, ValueError):
        raise fatal("a tree is corrupt") from None


def _usual_mode(mode: int) -> int:
    kind = mode & 0o170000
    if kind == 0o100000:
        return EXECUTABLE if mode & 0o100 else REGULAR
    return kind if kind in (LINK, TREE) else GITLINK


def build_trees(files: Snapshot) -> list[bytes]:
    """Each after the trees that it names, so the last is the top."""
    lines: dict[bytes, list[tuple[bytes, bytes]]] = {b"": []}
    for path, (mode, oid) in files.items():
        directory, _, name = path.encode("utf-8", "surrogateescape").rpartition(b"/")
        above = directory
        while above not in lines:
            lines[above] = []
            above = above.rpartition(b"/")[0]
        lines[directory].append((name, b"%o %s\0%s" % (mode, name, bytes.fromhex(oid))))
    for both in filter(files.__contains__, map(text, lines)):
        raise fatal(f"'{both}' appears as both a file and as a directory")
    trees = []
    for directory in sorted(lines, reverse=True):
        trees.append(b"".join([line for _, line in sorted(lines[directory])]))
        above, _, name = directory.rpartition(b"/")
        oid_bytes = bytes.fromhex(identify("tree", trees[-1]))
        lines[above].append((name + b"/", b"40000 %s\0%s" % (name, oid_bytes)))
    return trees
