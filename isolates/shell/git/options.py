"""Git's command line. What is not listed here is refused."""

import re
from typing import NamedTuple

from isolates.shell.errors import Unsupported
from isolates.shell.git import config, dates
from isolates.shell.git.errors import GitError
from isolates.shell.git.pathspec import split_magic
from isolates.shell.usage import Args, Options

_DIFF = """p|u|patch s|no-patch U|unified= stat numstat shortstat summary name-only name-status z
    M|find-renames? no-renames diff-filter= no-prefix full-index no-color color? no-ext-diff"""
_LOG = f"""{_DIFF} n|max-count= oneline pretty? format= abbrev-commit date= decorate? no-decorate"""
_WALK = """skip= all branches tags remotes reverse first-parent merges no-merges topo-order
    author= grep= i|regexp-ignore-case since|after= until|before="""
_MERGE = "q|quiet ff no-ff ff-only no-edit no-commit squash n|no-stat stat no-verify"
_MERGE += " allow-unrelated-histories X|strategy-option="
_TRANSFER = "q|quiet progress no-progress"
_TABLES = {
    "init": "q|quiet b|initial-branch=",
    "clone": f"{_TRANSFER} depth= b|branch= o|origin= single-branch no-single-branch no-tags "
    "n|no-checkout",
    "add": "A|all u|update f|force n|dry-run v|verbose N|intent-to-add",
    "rm": "r f|force cached q|quiet n|dry-run ignore-unmatch",
    "mv": "f|force v|verbose",
    "status": "s|short b|branch porcelain? long z u|untracked-files? ignored no-renames",
    "diff": f"{_DIFF} cached|staged quiet exit-code",
    "commit": "m|message= F|file= a|all q|quiet amend no-edit allow-empty allow-empty-message "
    "author= date= reset-author s|signoff n|no-verify no-gpg-sign",
    "log": f"{_LOG} {_WALK} graph",
    "show": f"{_LOG} quiet",
    "rev-list": f"{_WALK} n|max-count= count",
    "merge-base": "is-ancestor",
    "branch": "a|all r|remotes l|list v|verbose d|delete D m|move M f|force q|quiet show-current "
    "u|set-upstream-to= unset-upstream t|track no-track contains merged no-merged no-color",
    "checkout": "b= B= orphan= f|force q|quiet detach t|track no-track ours theirs",
    "switch": "c|create= C|force-create= f|force|discard-changes q|quiet d|detach t|track no-track",
    "restore": "s|source= S|staged W|worktree q|quiet ours theirs",
    "reset": "soft mixed hard q|quiet",
    "stash": "m|message= u|include-untracked k|keep-index q|quiet index p|patch stat name-only "
    "name-status",
    "merge": f"{_MERGE} m|message= abort",
    "tag": "a|annotate m|message= d|delete l|list f|force n? sort= points-at=",
    "clean": "f|force d n|dry-run x X q|quiet",
    "remote": "v|verbose",
    "fetch": f"{_TRANSFER} all p|prune t|tags no-tags f|force depth= unshallow",
    "pull": f"{_TRANSFER} {_MERGE} no-rebase p|prune t|tags",
    "push": f"{_TRANSFER} u|set-upstream f|force force-with-lease d|delete all tags follow-tags "
    "n|dry-run no-verify",
    "config": "local get get-all get-regexp add unset unset-all replace-all l|list bool default= "
    "remove-section",
    "rev-parse": "verify q|quiet short? abbrev-ref symbolic-full-name show-toplevel show-prefix "
    "show-cdup git-dir absolute-git-dir is-inside-work-tree is-bare-repository "
    "is-shallow-repository",
    "ls-files": "c|cached s|stage o|others m|modified d|deleted u|unmerged i|ignored z "
    "exclude-standard error-unmatch full-name",
    "ls-tree": "r d t l|long z name-only full-name full-tree",
    "cat-file": "t s e p",
    "symbolic-ref": "q|quiet short m=",
    "update-ref": "d m= no-deref",
    "version": "",
}
_OPTIONS = {
    name: Options(spec, "n" if name in ("log", "show", "rev-list") else "")
    for name, spec in _TABLES.items()
}
_GLOBAL = Options("C= c= P|no-pager no-optional-locks v|version", in_order=True)
_VALUES = {
    "M": r"[0-9]{0,2}|[0-9]{1,3}%",
    "color": "never|auto",
    "decorate": "|short|no|auto",
    "diff-filter": "(?i)[acdmrtu]+",
    "porcelain": "|v1",
    "short": "[0-9]{0,2}",
    "sort": "-?(refname|v:refname|version:refname)",
    "X": "ours|theirs",
    "U": "[0-9]{1,9}",
    "depth": "[1-9][0-9]{0,8}",
    "skip": "[0-9]{1,9}",
}
PLACEHOLDER = re.compile(
    r"%([HhTtPpsbBdDn%]|[ac][nedDrtiIs]|x[0-9a-fA-F]{2}|C(?:red|green|blue|reset|\((?!always)[^)]{0,80}\))|)"
)
STYLES = ("oneline", "short", "medium", "full", "fuller")
_STASH = {
    "push": "m u k q",
    "save": "u k q",
    "list": "",
    "show": "p stat name-only name-status",
    "pop": "q index",
    "apply": "q index",
    "drop": "q",
    "clear": "",
}
_REMOTE = {"add": 2, "remove": 1, "rm": 1, "rename": 2, "set-url": 2, "get-url": 1}


class CommandLine(NamedTuple):
    directories: list[str]  # They are the values of -C.
    overrides: list[tuple[str, str]]
    command: str
    args: Args  # Its operands stop at `--`.
    paths: list[str] | None  # They follow `--`.

    @property
    def words(self) -> list[str]:
        return self.args.operands + (self.paths or [])


def check_revision(word: str) -> None:
    if re.search(r"^:/.|\^[@!-]|\^\{/|@\{(?!(-?[0-9]+|u|upstream)\})", word):
        raise Unsupported(f"git's reading of the revision {word[:60]}")


def _check_format(args: Args) -> None:
    for style in filter(None, args.all("pretty") + args.all("format")):
        is_known = style in STYLES or "%" in style or "format:" in style
        if not is_known or not all(PLACEHOLDER.findall(style)):
            raise args.lacks(f"--format={style}")
    if "date" in args:
        dates.show(0, 0, args.get("date"))
    for moment in args.all("since") + args.all("until"):
        dates.approximate(moment)


def _check_stash(args: Args) -> None:
    action = args.operands[0] if args.operands else "push"
    if action not in _STASH:
        raise args.lacks(action)
    for option, _ in args.given:
        if option not in _STASH[action].split():
            raise args.lacks(f"{action} {'-' * min(len(option), 2)}{option}")


def _check(line: CommandLine) -> None:
    command, args, words = line.command, line.args, line.words
    for option, value in args.given:
        if not re.fullmatch(_VALUES.get(option, ".*") if value else ".*", value, re.S):
            raise args.lacks(f"{'-' * min(len(option), 2)}{option}={value}")
    for word in words:
        if command not in ("config", "stash", "push"):
            split_magic(word)
    for word in args.operands if command not in ("config", "add", "rm", "clone") else ():
        check_revision(word)
    if command in ("log", "show", "rev-list"):
        args.number("n")
        _check_format(args)
    if command == "stash":
        _check_stash(args)
    has_editor = (command == "commit" and not args.has("m", "F", "no-edit")) or (
        command == "tag" and "a" in args and "m" not in args
    )
    if has_editor:
        raise args.lacks("with no -m, which opens an editor")
    if command == "commit" and "author" in args and not re.search("<[^<>]*>", args.get("author")):
        raise args.lacks("--author without <email>")
    if command == "commit" and "date" in args:
        dates.parse(args.get("date"))
    if command == "remote" and words and _REMOTE.get(words[0]) != len(words) - 1:
        raise args.lacks(words[0])
    if command == "status" and args.get("u") not in ("", "no", "normal", "all"):
        raise args.lacks(f"-u{args.get('u')}")
    if ("color", "") in args.given:
        raise args.lacks("--color")
    if "graph" in args and (
        line.paths or args.has("reverse", "author", "grep", "merges", "no-merges", "skip", "z")
    ):
        raise args.lacks("--graph with a filter")
    most = {"merge": 1, "pull": 2, "config": 2, "merge-base": 2, "init": 1, "clone": 2}
    if len(words) > most.get(command, len(words)):
        raise args.lacks(f"with {len(words)} operands")


def _override(word: str) -> tuple[str, str]:
    key, equals, value = word.partition("=")
    try:
        return config.normal(key), value if equals else "true"
    except GitError:
        raise Unsupported(f"`git -c {key[:60]}`") from None


def read(argv: list[str]) -> CommandLine:
    """Raises Unsupported for whatever only real git would do."""
    first = _GLOBAL.parse("git", argv)
    command, *rest = ["version"] if "v" in first else first.operands or ["help"]
    if command not in _OPTIONS:
        raise first.lacks(command)
    cut = rest.index("--") if "--" in rest else len(rest)
    args = _OPTIONS[command].parse(f"git {command}", rest[:cut])
    paths = rest[cut + 1 :] if cut < len(rest) else None
    line = CommandLine(first.all("C"), [*map(_override, first.all("c"))], command, args, paths)
    _check(line)
    return line
