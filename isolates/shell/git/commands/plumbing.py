"""The commands that scripts use to look inside a repository."""

import posixpath
from collections.abc import Iterator

from isolates.shell.codec import text
from isolates.shell.git.commands.status import unstaged
from isolates.shell.git.errors import GitError, error, fatal
from isolates.shell.git.invocation import Git, subcommand
from isolates.shell.git.names import in_byte_order, is_ref_name, short_ref
from isolates.shell.git.objects import EMPTY_TREE, GITLINK, TREE, ZERO, Id
from isolates.shell.git.pathspec import from_top
from isolates.shell.git.revisions import unknown

_REV_PARSE = """verify q|quiet short? abbrev-ref symbolic-full-name show-toplevel show-prefix
    show-cdup git-dir absolute-git-dir is-inside-work-tree is-bare-repository
    is-shallow-repository"""
_LS_FILES = """c|cached s|stage o|others m|modified d|deleted u|unmerged i|ignored z
    exclude-standard error-unmatch full-name"""


def _kind(mode: int) -> str:
    return {TREE: "tree", GITLINK: "commit"}.get(mode, "blob")


def _facts(git: Git) -> dict[str, str]:
    repo, prefix = git.repo, git.prefix
    return {
        "--show-toplevel": repo.top,
        "--show-prefix": prefix and f"{prefix}/",
        "--show-cdup": "../" * (prefix.count("/") + bool(prefix)),
        "--git-dir": repo.git_dir.path if prefix else ".git",
        "--absolute-git-dir": repo.git_dir.path,
        "--is-inside-work-tree": "true",
        "--is-bare-repository": "false",
        "--is-shallow-repository": str(bool(repo.objects.shallow)).lower(),
    }


@subcommand(_REV_PARSE)
async def rev_parse(git: Git) -> None:
    args, repo, facts = git.args, git.repo, _facts(git)
    is_single = args.has("verify", "short")
    if is_single and not (len(git.words) == 1 and git.revisions.find(git.words[0])):
        raise GitError("", 1) if "q" in args else fatal("Needed a single revision")
    before = ""  # An option bears only on the names after it.
    for word in args.typed:
        if word.startswith("-"):
            before += word
            git.print(*[facts[word]] if word in facts else ())
        elif not (found := git.revisions.range(word)):
            git.print(word)
            if not git.files.try_stat(word):
                raise unknown(word)
        elif "--abbrev-ref" in before or "--symbolic-full-name" in before:
            if name := git.revisions.ref(word):
                name = repo.refs.follow(name)
                git.print(short_ref(name) if "abbrev-ref" in args else name)
        elif "short" in args:
            length = max(int(args.get("short")), 4) if args.get("short") else 0
            git.print(repo.objects.short(found.tips[0], length))
        else:
            git.print(*map(text, found.tips[::-1]), *(f"^{text(oid)}" for oid in found.stops))


@subcommand(_LS_FILES)
async def ls_files(git: Git) -> None:
    args, repo, index = git.args, git.repo, git.repo.index
    spec, shown = git.pathspec(git.words or ["."]), set()
    if "i" in args and not (args.has("o", "c") and "exclude-standard" in args):
        raise fatal("ls-files -i needs -o or -c, and --exclude-standard")

    def show(path: str, lead: str = "") -> None:
        shown.add(path)
        git.record(lead, path if "full-name" in args else git.relative(path))

    if "o" in args:
        is_plain = "exclude-standard" in args and "i" not in args
        untracked, ignored = repo.work.others(spec, ignored=not is_plain)
        for path in ignored if "i" in args else in_byte_order(untracked + ignored):
            show(path)
    edits = {c.path: c for c in unstaged(repo, spec)} if args.has("m", "d") else {}
    lists_cached = args.has("c", "s") or not args.has("o", "m", "d")
    for path in in_byte_order(filter(spec.covers, index.paths)):
        if "i" in args and not repo.work.ignores.covers(path):
            continue
        for stage, (mode, oid) in index.stages(path):
            is_listed = bool(stage) if "u" in args else lists_cached
            is_gone = "d" in args and path in edits and not edits[path].new
            for _ in range(is_listed + is_gone + ("m" in args and (path in edits or stage > 0))):
                show(path, f"{mode:06o} {text(oid)} {stage}\t" * args.has("s", "u"))
    if "error-unmatch" in args and git.words:
        spec.require_matches(shown)


def _tree_rows(git: Git, tree: Id, prefix: str, wanted: list[str]) -> Iterator[tuple[str, int, Id]]:
    args = git.args
    for name, (mode, oid) in git.repo.objects.entries(tree).items():
        path = prefix + name
        is_above = mode == TREE and any(other.startswith(f"{path}/") for other in wanted)
        is_inside = any(not w or f"{path}/".startswith(w.rstrip("/") + "/") for w in wanted)
        if not (is_above or is_inside):
            continue
        descends = is_above or (mode == TREE and "r" in args)
        if "t" in args or ("d" in args and "r" in args) or not descends:
            yield from [(path, mode, oid)] * ("d" not in args or _kind(mode) != "blob")
        if descends:
            yield from _tree_rows(git, oid, f"{path}/", wanted)


@subcommand("r d t l|long z name-only full-name full-tree")
async def ls_tree(git: Git) -> None:
    args, repo = git.args, git.repo
    if not git.words:
        raise GitError("usage: git ls-tree [<options>] <tree-ish> [<path>...]", 129)
    if any(word.startswith(":") for word in git.words[1:]):
        raise args.lacks("with magic in a path")
    tree = git.revisions.get(git.words[0], "tree")
    prefix = "" if "full-tree" in args else git.prefix
    wanted = [
        (path := from_top(repo.top, prefix, word))
        + "/" * bool(path and posixpath.basename(word) in ("", "."))
        for word in git.words[1:] or ["."]
    ]
    for path, mode, oid in _tree_rows(git, tree, "", wanted):
        lead = f"{mode:06o} {_kind(mode)} {text(oid)}"
        if "l" in args:
            lead += f" {len(repo.objects.read(oid)) if _kind(mode) == 'blob' else '-':>7}"
        shown = path if args.has("full-name", "full-tree") else git.relative(path)
        git.record("" if "name-only" in args else f"{lead}\t", shown)


@subcommand("t s e p")
async def cat_file(git: Git) -> int:
    objects, mode = git.repo.objects, git.args.last_of("t", "s", "e", "p")
    if len(git.words) != (1 if mode else 2):
        raise GitError("usage: git cat-file (-t | -s | -e | -p | <type>) <object>", 129)
    if not (oid := git.revisions.find(git.words[-1], None if mode else git.words[0])):
        raise fatal(f"Not a valid object name {git.words[-1]}")
    if mode == "e":
        return int(oid not in objects and oid != EMPTY_TREE)
    kind, data = objects.get(oid)
    if mode in ("t", "s"):
        git.print(kind if mode == "t" else str(len(data)))
    elif mode and kind == "tree":
        for name, (bits, child) in objects.entries(oid).items():
            git.record(f"{bits:06o} {_kind(bits)} {text(child)}\t", name)
    else:
        git.process.write(data)
    return 0


@subcommand("q|quiet short m=")
async def symbolic_ref(git: Git) -> None:
    refs, words = git.repo.refs, git.words
    if len(words) not in (1, 2):
        raise GitError("usage: git symbolic-ref [<options>] <name> [<ref>]", 129)
    if words[1:]:
        if not (words[1].startswith("refs/") and is_ref_name(words[1])):
            raise fatal(f"Refusing to point {words[0]} outside of refs/")
        refs.point(words[0], words[1], git.args.get("m"))
    elif (target := refs.follow(words[0])) == words[0]:
        raise GitError("", 1) if "q" in git.args else fatal(f"ref {words[0]} is not a symbolic ref")
    else:
        git.print(short_ref(target) if "short" in git.args else target)


@subcommand("d m= no-deref")
async def update_ref(git: Git) -> None:
    args, refs, needed = git.args, git.repo.refs, 1 if "d" in git.args else 2
    if len(git.words) - needed not in (0, 1):
        raise GitError("usage: git update-ref [<options>] (-d <ref> | <ref> <new>) [<old>]", 129)
    name, *values = git.words
    ids = [git.revisions.get(value or text(ZERO), None) for value in values]
    if ids[needed - 1 :] not in ([], [refs.get(name) or ZERO]):
        status = 1 if "d" in args else 128
        raise error(f"cannot lock ref '{name}': it is not at {text(ids[-1])}", status)
    is_branch = refs.follow(name).startswith(("HEAD", "refs/heads/"))
    if "d" in args or ids[0] == ZERO:
        refs.delete(name if "no-deref" in args else refs.follow(name))
    elif git.repo.objects.get(ids[0])[0] != "commit" and is_branch:
        raise fatal(f"cannot update ref '{name}': {text(ids[0])} is not a commit")
    else:
        refs.set(name, ids[0], args.get("m"), detach="no-deref" in args)
