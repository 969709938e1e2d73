"""The tool `python`, which runs a cell in a lasting interpreter."""

from dataclasses import replace
from functools import partial
from typing import Any

from execution import output
from execution.api.executions import SessionName
from execution.models import Execution
from execution.services import executions
from toolkit.definition import Context, Media, Outcome, Started, tool, truncate
from toolkit.tools import reports
from toolkit.tools.reading import IMAGE_BYTES, media_type
from toolkit.tools.running import Timed, request_for
from workspaces.access import Action
from workspaces.api.parsing import Text
from workspaces.models import Scope

_MOST_IMAGES = 8


class _Cell(Timed):
    code = Text()
    session = SessionName(help_text="Each name has an interpreter of its own.")


def _image(result: dict[str, Any]) -> Media | None:
    """Its bytes decide its type, since a model's API refuses an image that is none."""
    for _, data in output.images(result):
        if (kind := media_type(data)) in output.IMAGES:
            return Media(str(kind), data)
    return None


def _outcome(context: Context, execution: Execution) -> Outcome:
    results, rows, media = output.results(execution), list[str](), list[Media]()
    for result in results:
        if not (image := _image(result)):
            rows.append(str(result.get("text/markdown") or result.get("text/plain") or [*result]))
        elif len(image.data) <= IMAGE_BYTES and len(media) < _MOST_IMAGES:
            media.append(image)
            rows.append(f"[Image {len(media)}]")
        else:
            rows.append(f"[An image is left out: {_MOST_IMAGES} of {IMAGE_BYTES} bytes are shown.]")
    whole, room = "\n".join(rows), context.output_bytes * 3 // 4
    shown = [short := truncate(whole, room)] * bool(whole)
    shown += ["[The results are cut. Show less.]"] * (len(short) < len(whole))
    found = reports.outcome(context, execution, must_succeed=True, shown=shown)
    return replace(found, data=found.data | {"results": results}, media=tuple(media))


@tool(
    Action(executions.START.name, (Scope.EXEC, Scope.WRITE)),
    _Cell,
    needs_container=True,
    returns="{ id: string; status: string /* An exception does not throw. */; stdout: string; "
    "stderr: string; results: Record<string, unknown>[] /* By MIME type. */ }",
    about_text="Plots come as images.",
)
def python(context: Context, code: str, **fields: Any) -> Started:
    """Run Python as a notebook cell, in /workspace. Variables and imports last from one call to the
    next, even after an error or a timeout. You get what it prints, and the value of its last line.
    Its changes to files are one revision, for diff and undo."""
    request = request_for(code, kernel="python", **fields)
    execution = executions.start(context.actor, context.workspace, request)
    return Started(execution, partial(_outcome, context))
