"""What there is to say about a command or an undo, beside its output."""

import json
from typing import TYPE_CHECKING

from deskhand.commands.printing import changes_in_words, relative, say_json, warn
from deskhand.records import Committed, Result

if TYPE_CHECKING:
    from deskhand import Workspace

TROUBLE = 125  # As `docker run`, `env` and `timeout` have it.

_RECENT = 200
_NAMED = 10


def some_paths(paths: list[str]) -> str:
    return ", ".join(map(relative, paths[:_NAMED])) + ", ..." * (len(paths) > _NAMED)


def warn_of_paths(committed: Committed, *, is_dry: bool = False) -> None:
    verb = "Would overwrite" if is_dry else "Overwrote"
    for conflict in committed.conflicts:
        warn(f"{verb} another writer's change to {relative(conflict.path)}.")
    for skipped in committed.skipped:
        warn(f"Skipped {relative(skipped.path)}: {skipped.reason}")


def conclude(workspace: "Workspace", result: Result, *, as_json: bool) -> int:
    """Returns the exit code."""
    if as_json:
        text = {"stdout": result.stdout, "stderr": result.stderr, "encoding": "utf8"}
        say_json(result.json | text)
    else:
        _describe(workspace, result)
    is_ours = result.error and result.status not in ("cancelled", "timed_out")
    return TROUBLE if is_ours or result.exit_code is None else result.exit_code


def _describe(workspace: "Workspace", result: Result) -> None:
    if result.value is not None:
        print(json.dumps(result.value))
    if result.truncated and _lost_output(workspace, result.id):
        warn("The output passed the server's limit, and the rest was dropped.")
    for denial in result.denied:
        warn(f"Denied {denial.host}:{denial.port}: {denial.message}")
    for failure in result.network_errors:
        warn(f"Could not reach {failure.host}:{failure.port}: {failure.message}")
    warn_of_paths(result)
    if result.uncertain:
        warn(f"Its work could not be told from another's at {some_paths(result.uncertain)}.")
    if result.error:
        if result.error.message not in result.stderr:  # The shell says it there too.
            warn(result.error.message)
    elif result.status in ("cancelled", "timed_out"):
        warn(
            "The command was killed." if result.status == "cancelled" else "The command timed out."
        )
    if result.held_until:
        apply = f"`deskhand apply {workspace.name} {result.id}`"
        warn(f"Held back: {changes_in_words(result.changes)}. {apply} commits that.")


def _lost_output(workspace: "Workspace", id: str) -> bool:
    """A result is also `truncated` when it merely quotes a part. A list quotes none."""
    listed = (found for found in workspace.executions(_RECENT) if found.id == id)
    return next((found.truncated for found in listed), False)
