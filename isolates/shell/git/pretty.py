"""How `git log` and `git show` word a commit."""

import re
from collections import defaultdict
from functools import cached_property

from isolates.shell import codec
from isolates.shell.git import dates
from isolates.shell.git.names import short_ref
from isolates.shell.git.objects import Id, Person, message_of, person_of, split_message
from isolates.shell.git.repository import Repository
from isolates.shell.usage import Args

_PLACEHOLDER = re.compile(
    r"%([HhTtPpsbBdDn%]|[ac][nedDrtiIs]|x[0-9a-fA-F]{2}|C(?:red|green|blue|reset|\((?!always)[^)]{0,80}\))|)"
)
_STYLES = ("oneline", "short", "medium", "full", "fuller")
_DATES = {"D": "rfc", "r": "relative", "t": "unix", "i": "iso", "I": "iso-strict", "s": "short"}


class Pretty:
    """`style` is one of _STYLES, or empty where there is a template."""

    def __init__(self, repo: Repository, args: Args) -> None:
        self._repo, self._objects, self._args = repo, repo.objects, args
        for style in filter(None, args.all("pretty") + args.all("format")):
            is_known = style in _STYLES or "%" in style or "format:" in style
            if not is_known or not all(_PLACEHOLDER.findall(style)):
                raise args.lacks(f"--format={style}")
        if "date" in args:
            dates.show(0, 0, args.get("date"))  # It is refused even if no date is shown.
        option = args.last_of("oneline", "pretty", "format")
        given = "oneline" if option == "oneline" else args.get(option)
        given = given or ("tformat:" if option == "format" else "medium")
        self.style = given if given in _STYLES else ""
        self.template = re.sub("^t?format:", "", given)
        # Otherwise a line end comes between commits, and not after each.
        self.terminates = given == "oneline" or not (self.style or given.startswith("format:"))

    @cached_property
    def _decorations(self) -> dict[Id, list[str]]:
        repo, found = self._repo, defaultdict[Id, list[str]](list)
        for name, oid in repo.refs.below().items():
            if name.startswith("refs/tags/"):
                found[self._objects.peel(oid)[1].id].insert(0, f"tag: {short_ref(name)}")
            elif name == "refs/stash":
                found[oid].insert(0, name)
            elif re.match("refs/(heads|remotes)/", name) and name != f"refs/heads/{repo.branch}":
                found[oid].insert(0, short_ref(name))
        if repo.head:
            found[repo.head].insert(0, f"HEAD -> {repo.branch}" if repo.branch else "HEAD")
        for oid in self._objects.shallow:
            found[oid].insert(0, "grafted")
        return found

    def date(self, person: Person, style: str = "") -> str:
        return dates.show(person.time, person.offset, style or self._args.get("date", "default"))

    def _field(self, oid: Id, code: str) -> str:
        commit = self._objects.commit(oid)
        if code[0] in "ac":
            person = person_of(commit, "author" if code[0] == "a" else "committer")
            if code[1] in "ne":
                return person.name if code[1] == "n" else person.email
            return self.date(person, _DATES.get(code[1], ""))
        if code in "HhTtPp":
            ids = {"H": [oid], "T": [commit.tree], "P": commit.parents}[code.upper()]
            return " ".join(map(codec.text if code.isupper() else self._objects.short, ids))
        if code in "dD":
            names = ", ".join(self._decorations.get(oid, ()))
            return f" ({names})" if names and code == "d" else names
        if code[0] == "x":
            return codec.text(bytes.fromhex(code[1:]))
        if code in "sb":
            return split_message(commit)[code == "b"]
        return {"B": message_of(commit), "n": "\n", "%": "%"}.get(code, "")  # Colours are off.

    def commit(self, oid: Id) -> str:
        if not self.style:
            return _PLACEHOLDER.sub(lambda found: self._field(oid, found[1]), self.template)
        args, commit = self._args, self._objects.commit(oid)
        title = self._objects.short(oid) if args.has("oneline", "abbrev-commit") else oid.decode()
        is_decorated = args.last_of("decorate", "no-decorate") == "decorate"
        if is_decorated and args.get("decorate") in ("", "short"):
            title += self._field(oid, "d")
        if self.style == "oneline":
            return f"{title} {split_message(commit)[0]}"
        lines = [f"commit {title}"]
        if len(commit.parents) > 1:
            lines.append(f"Merge: {self._field(oid, 'p')}")
        author, committer = person_of(commit, "author"), person_of(commit, "committer")
        if self.style == "fuller":
            for role, person in (("Author", author), ("Commit", committer)):
                lines += [f"{role}:     {person.address}", f"{role}Date: {self.date(person)}"]
        else:
            lines.append(f"Author: {author.address}")
            lines += [f"Date:   {self.date(author)}"] * (self.style == "medium")
            lines += [f"Commit: {committer.address}"] * (self.style == "full")
        if whole := message_of(commit).strip("\n").rstrip():
            message = whole.partition("\n\n")[0] if self.style == "short" else whole.expandtabs()
            lines += ["", *(f"    {line.rstrip()}" for line in message.split("\n"))]
        return "\n".join(lines) + "\n"
