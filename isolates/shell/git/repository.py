"""Finding and making a repository, and the parts that it has."""

import posixpath
import re
import time
from collections.abc import Callable
from functools import cached_property

from dulwich.objects import Commit, Tree

from isolates.shell.codec import raw
from isolates.shell.errors import Unsupported
from isolates.shell.git import config, dates
from isolates.shell.git.config import Config
from isolates.shell.git.errors import fatal
from isolates.shell.git.git_dir import GitDir
from isolates.shell.git.index import Index
from isolates.shell.git.names import in_byte_order, is_ref_name
from isolates.shell.git.object_store import ObjectStore
from isolates.shell.git.objects import FileMap, Id, Person, build_trees, hash_object
from isolates.shell.git.refs import Refs
from isolates.shell.git.worktree import Worktree
from isolates.shell.link import Files

Overrides = list[tuple[str, str]]
_NEW_CONFIG = (
    "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n"
    "\tlogallrefupdates = true\n"
)
_TRIMMED = "".join(map(chr, range(33))) + ".,:;<>\"\\'"


def find_top(files: Files) -> str | None:
    top = files.cwd
    while top != "/":
        if stat := files.try_stat(f"{top}/.git"):
            if not stat.is_dir:
                raise Unsupported("git's linked work trees and submodules")
            if files.try_stat(f"{top}/.git/HEAD"):
                return top
        if files.try_stat(f"{top}/HEAD") and files.is_dir(f"{top}/objects"):
            raise Unsupported("git in a bare repository, or inside .git")
        top = posixpath.dirname(top)
    return None


def create(files: Files, top: str, branch: str) -> None:
    if not is_ref_name(f"refs/heads/{branch}"):
        raise fatal(f"invalid initial branch name: '{branch}'")
    for name in ("hooks", "info", "objects/info", "objects/pack", "refs/heads", "refs/tags"):
        files.make_directories(f"{top}/.git/{name}")
    git_dir = GitDir(files, f"{top}/.git")
    git_dir.write("config", _NEW_CONFIG)
    git_dir.write("info/exclude", "# Patterns to ignore in this repository only.\n")
    git_dir.write("HEAD", f"ref: refs/heads/{branch}\n")


class Repository:
    def __init__(self, files: Files, top: str, env: dict[str, str], overrides: Overrides) -> None:
        self.top, self._env, self._overrides = top, env, overrides
        self._cwd = files.cwd
        self.git_dir = GitDir(files, f"{top}/.git")
        self.objects = ObjectStore(self.git_dir)
        self.refs = Refs(self.git_dir, self.objects, lambda: self.person("committer"))

    @cached_property
    def config(self) -> Config:
        return Config(config.SYSTEM + config.parse(self.git_dir.text("config")) + self._overrides)

    def edit_config(self, edit: Callable[[str], str]) -> None:
        old = self.git_dir.text("config")
        if (new := edit(old)) != old:
            self.git_dir.write("config", new)
            vars(self).pop("config", None)

    def configure(self, key: str, value: str | None) -> None:
        if value is None:
            self.edit_config(lambda text: config.without_key(text, key))
        else:
            self.edit_config(lambda text: config.with_value(text, key, value))

    def rename_section(self, old: str, new: str | None) -> None:
        self.edit_config(lambda text: config.with_section_renamed(text, old, new))

    @cached_property
    def index(self) -> Index:
        return Index(self.git_dir, self.objects)

    @cached_property
    def work(self) -> Worktree:
        trusts_modes = self.config.flag("core.filemode", True)
        return Worktree(self._cwd, self.git_dir, self.objects, lambda: self.index, trusts_modes)

    @property
    def head(self) -> Id | None:
        return self.refs.get("HEAD")

    @property
    def branch(self) -> str | None:
        name = self.refs.follow("HEAD")
        return None if name == "HEAD" else name.removeprefix("refs/heads/")

    def head_files(self) -> FileMap:
        """Hashing the index is far cheaper than reading every tree, and often enough."""
        tree = self.objects.tree_of(self.head)
        if hash_object(Tree, build_trees(self.index.files)[-1]) == tree:
            return dict(self.index.files)
        return self.objects.flatten(tree)

    def blob(self, oid: Id) -> bytes:
        """The id may be that of a file in the work tree, which was hashed and not stored."""
        if "work" in vars(self) and oid in self.work.unstored and oid not in self.objects:
            return next(self.work.contents([self.work.unstored[oid]]))[1]
        return self.objects.read(oid)

    def person(self, role: str) -> Person:
        def setting(field: str) -> str:
            usual = self.config.get(f"{role}.{field}") or self.config.get(f"user.{field}")
            value = self._env.get(f"GIT_{role}_{field}".upper(), usual)
            return re.sub("[<>\n]", "", value.strip(_TRIMMED))

        if not (name := setting("name")):
            raise fatal("empty ident name not allowed")
        date = self._env.get(f"GIT_{role.upper()}_DATE")
        if not date and self._env.get("TZ", "") not in ("", "UTC", "UTC0", "Etc/UTC"):
            raise Unsupported(f"the time zone {self._env['TZ']}")
        moment = dates.parse(date) if date else (int(time.time()), 0)
        return Person(raw(f"{name} <{setting('email')}>"), *moment)

    def add_commit(
        self, files: FileMap, parents: list[Id], message: str, author: Person | None = None
    ) -> Id:
        commit = Commit()
        commit.author, commit.author_time, commit.author_timezone = author or self.person("author")
        commit.committer, commit.commit_time, commit.commit_timezone = self.person("committer")
        commit.tree, commit.parents = self.objects.add_tree(files), parents
        commit.message = raw(message)
        return self.objects.add(Commit, bytes(commit))

    def one_line(self, oid: Id) -> str:
        return f"{self.objects.short(oid)} {self.objects.subject(oid)}"

    @property
    def merge_heads(self) -> list[Id]:
        return [*map(Id, (self.git_dir.read("MERGE_HEAD") or b"").split())]

    def end_merge(self) -> None:
        self.git_dir.remove("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "AUTO_MERGE")

    def require_resolved(self, doing: str) -> None:
        if self.index.conflicts:
            paths = ", ".join(in_byte_order(self.index.conflicts))
            raise fatal(f"{doing} is not possible because you have unmerged files: {paths}")
