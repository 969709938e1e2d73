"""The tool `run_python`, which runs a cell in a lasting interpreter. OpenAI reserves `python`."""

from dataclasses import replace
from functools import partial
from typing import Any

from execution import output
from execution.api.executions import SessionName, request_for
from execution.models import Execution
from execution.output import displayed
from execution.services import executions
from toolkit import media
from toolkit.definition import Context, Outcome, Started, tool, truncate
from toolkit.tools import reports
from toolkit.tools.running import Timed
from workspaces.access import Action
from workspaces.api.parsing import Text
from workspaces.models import Scope


class _Cell(Timed):
    code = Text()
    session = SessionName(help_text="Each name has an interpreter of its own.")


def _outcome(context: Context, execution: Execution) -> Outcome:
    results = output.results(execution)
    found_images = {n: data for n, one in enumerate(results) if (data := media.image_in(one))}
    chosen = [] if context.actor.parent else list(found_images)[: media.MOST_IMAGES]
    images = media.of_images([found_images[n] for n in chosen])
    labels = dict.fromkeys(found_images, f"[An image is left out: {media.MOST_IMAGES} are shown.]")
    labels |= zip(chosen, media.labels(images), strict=True)
    rows = [labels.get(n) or reports.plain(displayed(one)) for n, one in enumerate(results)]
    whole, room = "\n".join(rows), context.output_bytes * 3 // 4
    shown = [short := truncate(whole, room)] * bool(whole)
    shown += ["[The results are cut. Show less.]"] * (len(short) < len(whole))
    found = reports.outcome(context, execution, must_succeed=True, shown=shown)
    sent = tuple(one for image in images for one in image.media)
    return replace(found, data=found.data | {"results": results}, media=sent)


@tool(
    Action(executions.START.name, (Scope.EXEC, Scope.WRITE)),
    _Cell,
    needs_container=True,
    returns="{ id: string; status: string /* An exception does not throw. */; stdout: string; "
    "stderr: string; results: Record<string, unknown>[] /* By MIME type. */ }",
    about_text="Plots come as images.",
)
def run_python(context: Context, code: str, **fields: Any) -> Started:
    """Run Python as a notebook cell, in /workspace. Variables and imports last from one call to the
    next, even after an error or a timeout. You get what it prints, and the value of its last line.
    Its changes to files are one revision, for diff and undo."""
    request = request_for(code, kernel="python", **fields)
    execution = executions.start(context.actor, context.workspace, request)
    return Started(execution, partial(_outcome, context))
