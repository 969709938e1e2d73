"""What a model must know about an execution, and cannot tell from its output."""

from collections.abc import Iterator

from deskhand.records import Result

_MAX_PATHS = 5
_STATUS_NOTES = {
    "timed_out": "The command timed out and was killed. What it wrote in /workspace is kept.",
    "cancelled": "The command was cancelled.",
    "lost": "The command was lost, and so were its changes.",
}


def _some(items: list[str]) -> str:
    rest = len(items) - _MAX_PATHS
    return ", ".join(items[:_MAX_PATHS]) + (f" and {rest} more" if rest > 0 else "")


def _facts(result: Result) -> Iterator[str]:
    if result.status in _STATUS_NOTES:
        yield _STATUS_NOTES[result.status]
    if result.error and result.error.message not in result.stderr:  # An isolate prints it.
        yield f"{result.error.code}: {result.error.message}"
    for refusal in (*(result.denied or ()), *(result.network_errors or ())):
        yield refusal.message
    if result.conflicts:
        yield f"It overwrote newer changes to {_some([one.path for one in result.conflicts])}."
    if result.skipped:
        yield f"Not stored: {_some([f'{one.path} ({one.reason})' for one in result.skipped])}."


def note(fact: str) -> str:
    return f"[deskhand] {fact}\n"


def notes(result: Result) -> str:
    return "".join(map(note, dict.fromkeys(_facts(result))))


def joined(*parts: str) -> str:
    """Each part starts on a line of its own."""
    *first, last = [part for part in parts if part] or [""]
    return "".join(part.removesuffix("\n") + "\n" for part in first) + last


def exit_code(result: Result) -> int:
    """A failure never gives 0, even when a command's changes could not be stored after exit 0."""
    return result.exit_code or int(not result.ok)
