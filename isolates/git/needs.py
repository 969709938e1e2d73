"""For the router: what a git command will touch."""

import posixpath
import re

from isolates.git import config, options, suitability
from isolates.git.errors import GitError
from isolates.git.options import Line
from isolates.shell.nodes import UNKNOWN
from isolates.shell.usage import Args, Needs

_READERS = (
    """status diff log show rev-list merge-base rev-parse ls-files ls-tree cat-file""".split()
)
_NETWORK = ("clone", "fetch", "pull", "push")
_OF_MANY_FILES = "add checkout switch restore reset stash merge pull clean rm".split()


def _only_reads(line: Line) -> bool:
    args, words = line.args, line.words
    return {
        "branch": not args.has("d", "D", "m", "M", "u", "unset-upstream")
        and (not words or args.has("l", "contains", "merged", "no-merged")),
        "tag": not words or "l" in args,
        "stash": words[:1] in (["list"], ["show"]),
        "remote": words[:1] in ([], ["get-url"]),
        "config": args.has("get", "get-all", "get-regexp")
        or (len(words) < 2 and not args.has("unset", "unset-all", "remove-section")),
        "symbolic-ref": len(words) < 2,
        "clean": "n" in args,
    }.get(line.command, line.command in _READERS)


def _doubt(line: Line) -> str:
    command, words, pairs = line.command, line.words, list(line.overrides)
    if command == "version":
        return "it asks what the container has installed"
    if command == "config" and len(words) == 2:
        try:
            pairs.append((config.normal(words[0]), words[1]))
        except GitError:
            return "the setting is not known beforehand"
    if command == "config" and "add" in line.args and "".join(words[:1]).lower().endswith("url"):
        return "the shell lacks git's remotes with several URLs"
    if setting := suitability.unknown_setting(pairs):
        return f"the shell lacks {setting}"
    urls = words[:1] if command == "clone" else []
    if command == "remote" and words[:1] in (["add"], ["set-url"]):
        urls = words[2:]
    elif command in _NETWORK and words and re.search(f"[/:{UNKNOWN}]|^\\.", words[0]):
        urls = words[:1]
    doubts = [*map(suitability.url_doubt, urls), *(suitability.setting_doubt(*p) for p in pairs)]
    return next(filter(None, doubts), "")


def of(args: Args) -> Needs:
    line = options.read(args.operands)
    command, place = line.command, posixpath.join(".", *line.directories)
    given = line.args.all("F") if command == "commit" else []
    paths = [word for word in line.words if command == "diff" and word.startswith(("/", "../"))]
    target = line.words[command == "clone" :] if command in ("init", "clone") else []
    target_place = posixpath.join(place, *target)
    return Needs(
        reads=[path if path == "-" else posixpath.join(place, path) for path in given],
        paths=[place, *(posixpath.join(place, path) for path in paths)],
        changes=[] if _only_reads(line) else [target_place],
        walks=command in _OF_MANY_FILES,
        uses_network=command in _NETWORK,
        doubt=_doubt(line),
        repository="" if command == "clone" else target_place,
    )
