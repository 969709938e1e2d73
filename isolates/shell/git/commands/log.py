"""git log, show, rev-list and merge-base."""

import itertools
from collections.abc import Iterator
from functools import cache

import regex
from dulwich.objects import Blob, Commit, Tag

from isolates.shell import codec, patterns
from isolates.shell.git import changes, dates, history
from isolates.shell.git.errors import GitError, fatal
from isolates.shell.git.graph import Graph
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.objects import TREE, Id, Person, message_of, person_of
from isolates.shell.git.patches import OPTIONS, Printer
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.pretty import Pretty
from isolates.shell.git.revisions import Range

_SHOW = f"{OPTIONS} n|max-count= oneline pretty? format= abbrev-commit date= decorate? no-decorate"
_WALK = """skip= all branches tags remotes reverse first-parent merges no-merges topo-order
    author= grep= i|regexp-ignore-case since|after= until|before="""
_GROUPS = {"all": "refs", "branches": "refs/heads", "tags": "refs/tags", "remotes": "refs/remotes"}


def _ends(git: Git, words: list[str]) -> Range:
    repo, ends = git.repo, Range([], [])
    groups = [prefix for option, prefix in _GROUPS.items() if option in git.args]
    ends.tips.extend(oid for prefix in groups for oid in repo.refs.below(prefix).values())
    if "all" in git.args or not (words or groups):
        if not (repo.head or groups):
            raise fatal(f"your current branch '{repo.branch}' does not have any commits yet")
        ends.tips.extend(filter(None, [repo.head]))
    for found in filter(None, map(git.revisions.range, words)):
        ends.tips.extend(found.tips)
        ends.stops.extend(found.stops)
    return Range(*map(repo.objects.commits_among, ends))


def _passes(git: Git, commit: Commit) -> bool:
    args, is_merge = git.args, len(commit.parents) > 1
    for option in filter(args.__contains__, ("author", "grep")):
        flags = regex.M | (regex.I if "i" in args else 0)
        text = person_of(commit, "author").address if option == "author" else message_of(commit)
        translated = (patterns.translate(p, extended=False, by_line=True) for p in args.all(option))
        if not any(patterns.compile_posix(p, flags).search(text) for p in translated):
            return False
    return not (
        ("no-merges" if is_merge else "merges") in args
        or ("since" in args and commit.commit_time < dates.approximate(args.get("since")))
        or ("until" in args and commit.commit_time > dates.approximate(args.get("until")))
    )


def _parents(git: Git, oid: Id) -> list[Id]:
    return git.repo.objects.header(oid).parents[: 1 if "first-parent" in git.args else None]


class _Walk:
    def __init__(self, git: Git, words: list[str], spec: Pathspec) -> None:
        self._git, self._spec, self._objects = git, spec, git.repo.objects
        self._tips, stops = _ends(git, words)
        self._within = history.between(self._objects, self._tips, stops) if stops else None
        self._simplified = cache(self._simplify)

    def _simplify(self, oid: Id) -> tuple[list[Id], bool]:
        """Returns the parents to follow, and whether the commit matters to the paths."""
        parents = _parents(self._git, oid)
        if not self._spec:
            return parents, True
        for parent in parents:
            if not changes.between(self._objects, parent, oid, self._spec):
                return [parent], False
        return parents, bool(parents or changes.between(self._objects, None, oid, self._spec))

    def _inside(self, ids: list[Id]) -> list[Id]:
        return [oid for oid in ids if self._within is None or oid in self._within]

    def parents(self, oid: Id) -> list[Id]:
        return self._inside(self._simplified(oid)[0])

    def __iter__(self) -> Iterator[Id]:
        git, args = self._git, self._git.args
        found = history.walk(self._objects, self._inside(self._tips), self.parents)
        if args.has("graph", "topo-order"):
            found = iter(history.topological(self._objects, list(found)))
        if self._spec:
            found = (oid for oid in found if self._simplified(oid)[1])
        if args.has("author", "grep", "merges", "no-merges", "since", "until"):
            found = (oid for oid in found if _passes(git, self._objects.commit(oid)))
        skip = args.number("skip")
        found = itertools.islice(found, skip, skip + args.number("n") if "n" in args else None)
        return reversed(list(found)) if "reverse" in args else found


class _Writer:
    def __init__(self, git: Git, spec: Pathspec, is_show: bool) -> None:
        self._git, self._spec, self._is_show = git, spec, is_show
        self.pretty = Pretty(git.repo, git.args)
        self._printer = Printer(git.repo, git.args, *["p"] * (is_show and "quiet" not in git.args))
        self._graph = Graph() if "graph" in git.args else None
        self._end = "\0" if "z" in git.args else "\n"
        self.has_written = self._is_open = False

    def _difference(self, oid: Id) -> str | None:
        """Returns None where git prints not even the blank line before a diff."""
        git, printer, parents = self._git, self._printer, _parents(self._git, oid)
        if not printer.formats or (len(parents) > 1 and not self._is_show):
            return None
        each = [changes.between(git.repo.objects, p, oid, self._spec) for p in parents or (None,)]
        if len(parents) > 1:
            return codec.text(printer.render_merge(each))
        found = printer.select(each[0])
        indent = self._graph.width if self._graph else 0
        return codec.text(printer.render(found, indent)) if found else None

    def commit(self, oid: Id, parents: list[Id]) -> None:
        git, pretty, graph = self._git, self.pretty, self._graph
        difference, out = self._difference(oid), ""
        if "diff-filter" in git.args and not difference:
            return
        is_apart = self.has_written and not pretty.terminates
        if graph:
            graph.enter(oid, parents, is_apart and not self._is_open)
        if is_apart:
            out += (graph.gap() if graph and not self._is_open else "") + self._end
        text = pretty.commit(oid)
        self.has_written, self._is_open = True, not text.endswith("\n")
        out += graph.beside(text) if graph else text
        if pretty.terminates and pretty.template:
            out += (graph.row() if graph and not self._is_open else "") + self._end
        if difference is not None:
            is_merge = len(_parents(git, oid)) > 1
            if pretty.template and (pretty.style != "oneline" or is_merge):
                rule = "---" * ({"p", "stat"} <= self._printer.formats and not is_merge)
                difference = f"{rule}\n{difference}"
            out += graph.beside(difference) if graph and difference else difference
        git.process.print(out, "")


async def _list(git: Git, words: list[str], spec: Pathspec, writer: _Writer) -> None:
    for oid in (walk := _Walk(git, words, spec)):
        writer.commit(oid, walk.parents(oid))
        if git.process.is_full:
            await git.process.drain()


@subcommand(f"{_SHOW} {_WALK} graph", digits="n")
async def log(git: Git) -> None:
    words, spec = git.revisions_and_paths()
    filters = "reverse", "author", "grep", "merges", "no-merges", "skip", "z"
    if "graph" in git.args and (spec or git.args.has(*filters)):
        raise git.args.lacks("--graph with a filter")
    await _list(git, words, spec, _Writer(git, spec, False))


def _show_tag(git: Git, tag: Tag, writer: _Writer) -> None:
    tagger = Person(tag.tagger or b"", tag.tag_time or 0, tag.tag_timezone or 0)
    git.print(*[""] * writer.has_written, f"tag {codec.text(tag.name)}")
    if writer.pretty.style not in ("", "oneline"):
        git.print(f"Tagger: {tagger.address}")
    if writer.pretty.style == "medium":
        git.print(f"Date:   {writer.pretty.date(tagger)}")
    git.process.print(f"\n{git.repo.objects.message(tag.id)}", "")
    writer.has_written = True


@subcommand(f"{_SHOW} quiet", digits="n")
async def show(git: Git) -> None:
    objects = git.repo.objects
    words, spec = git.revisions_and_paths()
    writer = _Writer(git, spec, True)
    has_range = any(".." in word and ":" not in word for word in words)
    if has_range or "n" in git.args or not (git.repo.head or words):
        await _list(git, words, spec, writer)
        return
    for word in words or ["HEAD"]:
        oid = git.revisions.get(word, None)
        while isinstance(found := objects[oid], Tag):
            _show_tag(git, found, writer)
            oid = found.object[1]
        if isinstance(found, Blob):
            git.process.write(found.data)
        elif not isinstance(found, Commit):
            names = (name + "/" * (item[0] == TREE) for name, item in objects.entries(oid).items())
            git.print(f"tree {word}", "", *names)
        elif not spec or changes.between(objects, next(iter(found.parents), None), oid, spec):
            writer.commit(oid, [])


@subcommand(f"{_WALK} n|max-count= count", digits="n")
async def rev_list(git: Git) -> None:
    words, spec = git.revisions_and_paths()
    if not (words or git.args.has(*_GROUPS)):
        raise GitError("usage: git rev-list [<options>] <commit>... [--] [<path>...]", 129)
    found = [oid.decode() for oid in _Walk(git, words, spec)]
    git.print(*[str(len(found))] if "count" in git.args else found)


@subcommand("is-ancestor", most_words=2)
async def merge_base(git: Git) -> int:
    if len(git.words) != 2:
        raise GitError("usage: git merge-base [--is-ancestor] <commit> <commit>", 129)
    first, second = map(git.revisions.get, git.words)
    if "is-ancestor" in git.args:
        return int(not history.is_ancestor(git.repo.objects, first, second))
    bases = history.merge_bases(git.repo.objects, [first], second)
    git.print(*map(codec.text, bases[:1]))
    return int(not bases)
