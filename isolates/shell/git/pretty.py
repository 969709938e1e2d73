"""How `git log` and `git show` word a commit."""

import re
from collections import defaultdict
from functools import cached_property

from isolates.shell import codec
from isolates.shell.git import dates
from isolates.shell.git.names import short_ref
from isolates.shell.git.objects import Person, split_message
from isolates.shell.git.options import PLACEHOLDER, STYLES
from isolates.shell.git.repository import Repository
from isolates.shell.usage import Args

_DATES = {"D": "rfc", "r": "relative", "t": "unix", "i": "iso", "I": "iso-strict", "s": "short"}


class Pretty:
    """`style` is one of STYLES, or empty where there is a template."""

    def __init__(self, repo: Repository, args: Args) -> None:
        self._repo, self._objects, self._args = repo, repo.objects, args
        option = args.last_of("oneline", "pretty", "format")
        given = "oneline" if option == "oneline" else args.get(option)
        given = given or ("tformat:" if option == "format" else "medium")
        self.style = given if given in STYLES else ""
        self.template = re.sub("^t?format:", "", given)
        # Otherwise a line end comes between commits, and not after each.
        self.terminates = given == "oneline" or not (self.style or given.startswith("format:"))

    @cached_property
    def _decorations(self) -> dict[str, list[str]]:
        repo, found = self._repo, defaultdict[str, list[str]](list)
        for name, oid in repo.refs.below().items():
            if name != f"refs/heads/{repo.branch}" and re.match(
                "refs/(heads/|tags/|remotes/|stash$)", name
            ):
                label = name if name == "refs/stash" else short_ref(name)
                is_tag = name.startswith("refs/tags/")
                found[self._objects.peel(oid)[1] if is_tag else oid].insert(
                    0, "tag: " * is_tag + label
                )
        if repo.head:
            found[repo.head].insert(0, f"HEAD -> {repo.branch}" if repo.branch else "HEAD")
        for oid in self._objects.shallow:
            found[oid].insert(0, "grafted")
        return found

    def date(self, person: Person, style: str = "") -> str:
        return dates.show(person.time, person.zone, style or self._args.get("date", "default"))

    def _field(self, oid: str, code: str) -> str:
        commit = self._objects.commit(oid)
        if code[0] in "ac":
            person = commit.author if code[0] == "a" else commit.committer
            named = {"n": person.name, "e": person.email}
            return (
                named[code[1]] if code[1] in named else self.date(person, _DATES.get(code[1], ""))
            )
        if code in "HhTtPp":
            ids = {"H": [oid], "T": [commit.tree], "P": commit.parents}[code.upper()]
            return " ".join(ids if code.isupper() else map(self._objects.short, ids))
        if code in "dD":
            names = ", ".join(self._decorations.get(oid, ()))
            return f" ({names})" if names and code == "d" else names
        if code[0] == "x":
            return codec.text(bytes.fromhex(code[1:]))
        if code in "sb":
            return split_message(commit.message)[code == "b"]
        return {"B": commit.message, "n": "\n", "%": "%"}.get(code, "")  # Colours are off.

    def commit(self, oid: str) -> str:
        if not self.style:
            return PLACEHOLDER.sub(lambda found: self._field(oid, found[1]), self.template)
        args, commit = self._args, self._objects.commit(oid)
        title = self._objects.short(oid) if args.has("oneline", "abbrev-commit") else oid
        if args.last_of("decorate", "no-decorate") == "decorate" and args.get("decorate") in (
            "",
            "short",
        ):
            title += self._field(oid, "d")
        if self.style == "oneline":
            return f"{title} {commit.subject}"
        lines = [
            f"commit {title}",
            *[f"Merge: {self._field(oid, 'p')}"] * (len(commit.parents) > 1),
        ]
        author, committer = commit.author, commit.committer
        if self.style == "fuller":
            for role, person in (("Author", author), ("Commit", committer)):
                lines += [f"{role}:     {person.address}", f"{role}Date: {self.date(person)}"]
        else:
            lines.append(f"Author: {author.address}")
            lines += [f"Date:   {self.date(author)}"] * (self.style == "medium")
            lines += [f"Commit: {committer.address}"] * (self.style == "full")
        if message := commit.message.strip("\n").rstrip():
            message = (
                message.partition("\n\n")[0] if self.style == "short" else message.expandtabs()
            )
            lines += ["", *(f"    {line.rstrip()}" for line in message.split("\n"))]
        return "\n".join(lines) + "\n"
