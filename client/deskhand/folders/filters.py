"""Which paths a push or a pull leaves alone, on both sides."""

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

from deskhand.folders.trees import Filter, Untouched

_CHOICE = re.compile(r"\{([^{}]*)\}")
_STAYS_LOCAL = Untouched("It is one of the workspace's local paths, which are not stored.")


def leaving_out(
    exclude: str | Sequence[str],
    local_paths: Sequence[str],
    top: str,
    fold: Callable[[str], str] = str,
) -> Filter:
    """`top` is the folder's absolute path in the workspace. Names are compared after `fold`."""

    def folded(path: str) -> str:
        return "/".join(map(fold, path.split("/")))

    typed = [exclude] if isinstance(exclude, str) else exclude
    globs = [_steps(folded(glob)) for pattern in typed for glob in _alternatives(pattern)]
    local = {folded(path if path[:3] == "**/" else f"/workspace/{path}") for path in local_paths}
    top = folded(top)

    def leave_out(path: str) -> Untouched | None:
        names = (path := folded(path)).split("/")
        if any(_matches(glob, names) for glob in globs):
            return Untouched()
        return _STAYS_LOCAL if f"{top}/{path}" in local or f"**/{names[-1]}" in local else None

    return leave_out


def _alternatives(pattern: str) -> Iterator[str]:
    if not (found := _CHOICE.search(pattern)):
        yield pattern
        return
    for choice in found[1].split(","):
        yield from _alternatives(pattern[: found.start()] + choice + pattern[found.end() :])


def _steps(glob: str) -> list[str]:
    steps = [step.replace("[^", "[!") for step in glob.split("/") if step not in ("", ".")]
    return steps if "/" in glob.rstrip("/") or not steps else ["**", *steps]


def _matches(steps: list[str], names: list[str]) -> bool:
    if not steps or not names:
        return not steps and not names
    if steps[0] == "**":
        return len(steps) == 1 or any(_matches(steps[1:], names[at:]) for at in range(len(names)))
    return fnmatchcase(names[0], steps[0]) and _matches(steps[1:], names[1:])
