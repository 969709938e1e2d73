"""Showing changes: as a patch, as statistics or as names."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from isolates.shell.codec import raw, text
from isolates.shell.errors import Unsupported
from isolates.shell.git import changes as comparing
from isolates.shell.git.changes import Change
from isolates.shell.git.linediff import Comparison, combined_hunks
from isolates.shell.git.names import plural, quoted
from isolates.shell.git.objects import GITLINK, ZERO, Id, Item
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.repository import Repository
from isolates.shell.usage import Args
from workspaces.store.git_diff import is_binary

OPTIONS = """p|u|patch s|no-patch U|unified= stat numstat shortstat summary name-only name-status z
    M|find-renames? no-renames diff-filter= no-prefix full-index no-color color? no-ext-diff"""
FORMATS = ("p", "stat", "numstat", "shortstat", "summary", "name-only", "name-status", "U")
_WIDTH = 80


class _Count(NamedTuple):
    name: str
    added: int  # For a binary file, these two are the sizes after and before.
    removed: int
    is_binary: bool = False
    is_unmerged: bool = False


class Printer:
    """`args` has the options of `git diff`, and `usual` are the formats if it names none."""

    def __init__(self, repo: Repository, args: Args | None = None, *usual: str) -> None:
        self._repo, self._args = repo, args or Args("git")
        named = {"p" if name == "U" else name for name in FORMATS if name in self._args}
        self.formats = set() if "s" in self._args else named or set(usual)
        if names := self.formats & {"name-only", "name-status"}:
            self.formats = names
        self._high = repo.config.flag("core.quotepath", True)

    def select(self, changes: list[Change]) -> list[Change]:
        if "no-renames" not in self._args:
            given = self._args.get("M") or "5"
            least = int(given[:-1] if given.endswith("%") else given.ljust(2, "0")[:2])
            changes = comparing.with_renames(changes, self._repo.blob, least)
        letters = self._args.get("diff-filter")
        wanted = {*filter(str.isupper, letters)} or {*"ADMRTU"}
        return [c for c in changes if c.letter in wanted and c.letter.lower() not in letters]

    def _quoted(self, path: str) -> str:
        return quoted(path, self._high)

    def _content(self, item: Item | None) -> bytes:
        if item and item[0] == GITLINK:
            return b"Subproject commit %s\n" % item[1]
        return self._repo.blob(item[1]) if item else b""

    def _compare(self, change: Change) -> Comparison | None:
        """Returns None for a binary file."""
        old, new = self._content(change.old), self._content(change.new)
        as_text = self._repo.work.attributes(change.path).get(b"diff")
        if as_text is False or (as_text is not True and (is_binary(old) or is_binary(new))):
            return None
        return Comparison(old, new)

    def _patch(self, change: Change, lines: Comparison | None) -> Iterator[str]:
        old, new = change.old, change.new
        a, b = ("", "") if "no-prefix" in self._args else ("a/", "b/")
        a, b = self._quoted(a + (change.source or change.path)), self._quoted(b + change.path)
        yield f"diff --git {a} {b}\n"
        if not (old and new):
            yield f"{'deleted' if old else 'new'} file mode {(old or new or (0,))[0]:06o}\n"
        elif old[0] != new[0]:
            yield f"old mode {old[0]:06o}\nnew mode {new[0]:06o}\n"
        if change.source:
            yield f"similarity index {change.similarity}%\n"
            yield f"rename from {self._quoted(change.source)}\n"
            yield f"rename to {self._quoted(change.path)}\n"
        if old and new and old[1] == new[1]:
            return
        length = 40 if "full-index" in self._args else 0
        ids = (self._repo.objects.short(item[1] if item else ZERO, length) for item in (old, new))
        mode = f" {old[0]:06o}" if old and new and old[0] == new[0] else ""
        yield f"index {'..'.join(ids)}{mode}\n"
        a, b = a if old else "/dev/null", b if new else "/dev/null"
        if lines is None:
            yield f"Binary files {a} and {b} differ\n"
        elif lines.changes:
            for mark, name in (("---", a), ("+++", b)):
                yield f"{mark} {name}" + "\t" * (" " in name) + "\n"
            yield text(b"".join(lines.hunks(self._args.number("U", 3))))

    def _name(self, change: Change) -> str:
        a, b = self._quoted(change.source), self._quoted(change.path)
        if not a or (a, b) != (change.source, change.path):
            return f"{a} => {b}" if a else b
        start = _shared_start(a, b).rfind("/") + 1
        tail = _shared_start(*(name[max(start - 1, 0) :][::-1] for name in (a, b)))
        end = tail.rfind("/") + 1
        middle = f"{a[start : len(a) - end]} => {b[start : len(b) - end]}"
        return f"{a[:start]}{{{middle}}}{a[len(a) - end :]}" if start or end else middle

    def _count(self, change: Change, lines: Comparison | None) -> _Count:
        name = self._name(change)
        if lines:
            return _Count(name, lines.added, lines.removed, False, change.is_unmerged)
        if change.old and change.new and change.old[1] == change.new[1]:
            return _Count(name, 0, 0, True)
        return _Count(name, len(self._content(change.new)), len(self._content(change.old)), True)

    def _listed(self, change: Change, lead: str, both: bool) -> str:
        paths = [change.source] * (both and bool(change.source)) + [change.path]
        if "z" in self._args:
            return "".join(f"{word}\0" for word in [lead] * bool(lead) + paths)
        return "\t".join([lead] * bool(lead) + [*map(self._quoted, paths)]) + "\n"

    def _numbers(self, change: Change, count: _Count) -> str:
        lead = "-\t-\t" if count.is_binary else f"{count.added}\t{count.removed}\t"
        if "z" in self._args:
            return lead + "\0" * bool(change.source) + self._listed(change, "", True)
        return f"{lead}{count.name}\n"

    def _summary(self, change: Change) -> Iterator[str]:
        old, new, name = change.old, change.new, self._name(change)
        if change.source:
            yield f" rename {name} ({change.similarity}%)\n"
        if old and new and old[0] != new[0]:
            suffix = "" if change.source else f" {name}"
            yield f" mode change {old[0]:06o} => {new[0]:06o}{suffix}\n"
        elif (only := old or new) and not (old and new):
            yield f" {'delete' if old else 'create'} mode {only[0]:06o} {name}\n"

    def combined(
        self, path: str, parents: list[Item | None], result: Item | None, is_stored: bool = True
    ) -> bytes:
        modes = {item[0] if item else 0 for item in (*parents, result)}
        if len(modes) > 1:
            raise Unsupported(f"git's combined diff of a file whose mode differs ({path})")
        *before, after = (
            self._repo.objects.short(i[1] if i else ZERO)
            for i in (*parents, result if is_stored else None)
        )
        head = f"diff --cc {self._quoted(path)}\nindex {','.join(before)}..{after}\n"
        *old, new = map(self._content, (*parents, result))
        if any(map(is_binary, (*old, new))):
            return raw(f"{head}Binary files differ\n")
        hunks = b"".join(combined_hunks(old, new, self._args.number("U", 3)))
        head += f"--- {self._quoted(f'a/{path}')}\n+++ {self._quoted(f'b/{path}')}\n"
        return raw(head) + hunks if hunks or not is_stored else b""

    def render_merge(self, each: list[list[Change]]) -> bytes:
        """It takes the changes against each parent. Statistics are against the first."""
        counts = self.formats & {"stat", "numstat", "shortstat", "summary"}
        out = Printer(self._repo, None, *counts).render(self.select(each[0]))
        by_path = [{change.path: change for change in side} for side in each]
        paths = [c.path for c in each[0] if all(c.path in side for side in by_path)]
        shared = [[side[path] for side in by_path] for path in paths]
        out += b"\n" * bool(out and shared and "p" in self.formats)
        for group in shared:
            first, letters = group[0], "".join(change.letter for change in group)
            if "p" in self.formats:
                out += self.combined(first.path, [change.old for change in group], first.new)
            elif self.formats & {"name-only", "name-status"}:
                out += raw(self._listed(first, letters * ("name-status" in self.formats), False))
        return out

    def report(self, old: Id | None, new: Id) -> bytes:
        """Shows the changes between two commits."""
        return self.render(self.select(comparing.between(self._repo.objects, old, new, Pathspec())))

    def render(self, changes: list[Change], indent: int = 0) -> bytes:
        formats, out = self.formats, list[str]()
        compare = cache(self._compare) if "p" in formats else self._compare
        if "name-status" in formats:
            for change in changes:
                score = f"{change.similarity:03}" if change.source else ""
                out.append(self._listed(change, change.letter + score, True))
        elif "name-only" in formats:
            out += (self._listed(change, "", False) for change in changes)
        if changes and formats & {"stat", "numstat", "shortstat"}:
            counts = [self._count(change, compare(change)) for change in changes]
            out += map(self._numbers, changes, counts) if "numstat" in formats else ()
            out += _graph(counts, _WIDTH - indent) if "stat" in formats else ()
            out += [_totals(counts)] * len(formats & {"stat", "shortstat"})
        if "summary" in formats:
            out += (line for change in changes for line in self._summary(change))
        if "p" in formats:
            out += ["\0" if "z" in self._args else "\n"] * bool(out)
            for change in changes:
                halves = [change._replace(new=None), change._replace(old=None)]
                if change.is_unmerged:
                    out.append(f"* Unmerged path {change.path}\n")
                    continue
                for part in halves if change.letter == "T" else [change]:
                    out += self._patch(part, compare(part))
        return raw("".join(out))


def _shared_start(a: str, b: str) -> str:
    return a[: next((at for at in range(len(a)) if a[at] != b[at : at + 1]), len(a))]


def _totals(counts: list[_Count]) -> str:
    added = sum(count.added for count in counts if not count.is_binary)
    removed = sum(count.removed for count in counts if not count.is_binary)
    files = sum(not count.is_unmerged for count in counts)
    parts = [f" {plural(files, 'file')} changed"]
    if files and (added or not removed):
        parts.append(f"{plural(added, 'insertion')}(+)")
    if files and (removed or not added):
        parts.append(f"{plural(removed, 'deletion')}(-)")
    return ", ".join(parts) + "\n"


def _graph(counts: list[_Count], width: int) -> Iterator[str]:
    most = max((c.added + c.removed for c in counts if not c.is_binary), default=0)
    sizes = [14 + len(f"{c.added}{c.removed}") for c in counts if c.is_binary]
    digits = max(len(str(most)), 3 * bool(sizes))
    names, bars = max(len(c.name) for c in counts), max([most, *(size - 4 for size in sizes)])
    if names + digits + 6 + bars > width:
        bars = min(bars, max(width * 3 // 8 - digits - 6, 6))
        if names > width - digits - 6 - bars:
            names = width - digits - 6 - bars
        else:
            bars = width - digits - 6 - names

    def scaled(number: int) -> int:
        return number and 1 + number * (bars - 1) // most

    for name, added, removed, binary, is_unmerged in counts:
        if len(name) > names:
            name = name[len(name) - max(names - 3, 0) :]
            name = "..." + name[max(name.find("/"), 0) :]
        lead, total = f" {name:<{names}} | ", added + removed
        if binary or is_unmerged:
            detail = f" {removed} -> {added} bytes" if total else ""
            yield f"{lead}{'Bin' if binary else 'Unmerged':>{digits}}{detail}\n"
            continue
        if bars <= most:
            length = max(scaled(total), 2 * bool(added and removed))
            added = scaled(added) if added < removed else length - scaled(removed)
            removed = length - added
        yield f"{lead}{total:>{digits}}{' ' * bool(total)}{'+' * added}{'-' * removed}\n"
