"""Refspecs, and how a branch stands to its upstream."""

from typing import NamedTuple

from isolates.shell.git import history
from isolates.shell.git.names import plural, short_ref
from isolates.shell.git.repository import Repository


class Refspec(NamedTuple):
    source: str
    target: str
    is_forced: bool

    @classmethod
    def parse(cls, text: str) -> "Refspec":
        source, _, target = text.removeprefix("+").partition(":")
        return cls(source, target, text.startswith("+"))

    def map(self, name: str) -> str | None:
        before, star, after = self.source.partition("*")
        if not star:
            return self.target if name == self.source else None
        if name.startswith(before) and name[len(before) :].endswith(after):
            return self.target.replace("*", name[len(before) : len(name) - len(after)])
        return None


def refspecs(repo: Repository, remote: str) -> list[Refspec]:
    return [Refspec.parse(text) for text in repo.config.all(f"remote.{remote}.fetch")]


def local_copy(repo: Repository, remote: str, name: str) -> str | None:
    """Returns the ref that tracks a remote's ref."""
    return next(filter(None, (spec.map(name) for spec in refspecs(repo, remote))), None)


def origin_of(repo: Repository, copy: str) -> tuple[str, str] | None:
    """Returns the remote, and its ref, that a ref tracks."""
    for remote in repo.config.remotes:
        for spec in refspecs(repo, remote):
            if name := Refspec(spec.target, spec.source, False).map(copy):
                return remote, name
    return None


def upstream(repo: Repository, branch: str | None) -> str | None:
    remote, name = (repo.config.get(f"branch.{branch}.{key}") for key in ("remote", "merge"))
    if not (branch and remote and name):
        return None
    return name if remote == "." else local_copy(repo, remote, name)


def set_upstream(repo: Repository, branch: str, remote: str, name: str) -> str:
    """Returns what git says."""
    repo.configure(f"branch.{branch}.remote", remote)
    repo.configure(f"branch.{branch}.merge", name)
    shown = short_ref(name) if remote == "." else f"{remote}/{short_ref(name)}"
    return f"branch '{branch}' set up to track '{shown}'."


def distance(repo: Repository, branch: str, other: str) -> tuple[int, int] | None:
    """Counts the commits ahead and behind, unless one of the two refs is gone."""
    ours, theirs = repo.refs.get(f"refs/heads/{branch}"), repo.refs.get(other)
    if not (ours and theirs):
        return None
    ours, theirs = (repo.objects.peel(oid)[1].id for oid in (ours, theirs))
    ahead = history.between(repo.objects, [ours], [theirs])
    return len(ahead), len(history.between(repo.objects, [theirs], [ours]))


def brief(repo: Repository, branch: str, other: str) -> str:
    if (apart := distance(repo, branch, other)) is None:
        return "gone"
    return ", ".join(f"{w} {n}" for w, n in zip(("ahead", "behind"), apart, strict=True) if n)


def describe(repo: Repository) -> list[str]:
    if not (repo.branch and (other := upstream(repo, repo.branch))):
        return []
    name = short_ref(other)
    match distance(repo, repo.branch, other):
        case None:
            return [
                f"Your branch is based on '{name}', but the upstream is gone.",
                '  (use "git branch --unset-upstream" to fixup)',
            ]
        case 0, 0:
            return [f"Your branch is up to date with '{name}'."]
        case ahead, 0:
            return [
                f"Your branch is ahead of '{name}' by {plural(ahead, 'commit')}.",
                '  (use "git push" to publish your local commits)',
            ]
        case 0, behind:
            commits = plural(behind, "commit")
            return [
                f"Your branch is behind '{name}' by {commits}, and can be fast-forwarded.",
                '  (use "git pull" to update your local branch)',
            ]
        case apart:
            return [
                f"Your branch and '{name}' have diverged,",
                "and have {} and {} different commits each, respectively.".format(*apart),
                '  (use "git pull" to merge the remote branch into yours)',
            ]
