"""Tells a command what was lost since the last one, so that nobody has to find out by a failure."""

from typing import Any

from django.db.models import Q

from execution import lifecycle
from execution.models import Execution, ExecutionQuerySet, Status
from execution.system import stacks
from execution.system.publishing import EVERYTHING

_WORDS = {
    "processes": "running processes",
    "sessions": "sessions' directories and variables",
    "kernels": "Python kernels' variables",
    "tmp": "files in /tmp",
    "system_files": EVERYTHING,
}
_FIRST_IN_ITS_CONTAINER = Q(report__regex=r'"fresh": \[[^]]*"container"')
_LEFT_PROCESSES = Q(report__contains='"jobs": [{') | Q(
    background=True, status__in=(Status.CANCELLED, Status.LOST)
)


def describe(execution: Execution, fresh: list[str]) -> dict[str, Any] | None:
    """`fresh` says which of its container, session and kernel were new to it."""
    if not fresh:
        return None
    earlier, found, words = _earlier(execution), set[str](), dict(_WORDS)
    loss = stacks.take_loss(execution.workspace, execution.backend) if "container" in fresh else ""
    if loss not in ("", EVERYTHING):
        found, words["system_files"] = {"system_files"}, loss
    if "container" in fresh and earlier.exists():
        first = earlier.filter(_FIRST_IN_ITS_CONTAINER).order_by("-pk").values_list("pk").first()
        last = earlier.filter(pk__gte=first[0]) if first else earlier
        tests = {"processes": _LEFT_PROCESSES, "sessions": ~Q(session=""), "kernels": ~Q(kernel="")}
        found |= {"tmp", *(name for name in tests if last.filter(tests[name])[:1])}
        if loss or not execution.workspace.keep_system:
            found.add("system_files")
    same = earlier.filter(session=execution.session)
    if "sessions" in fresh and same.filter(kernel="", background=False).exists():
        found.add("sessions")
    if "kernels" in fresh and same.exclude(kernel="").exists():
        found.add("kernels")
    if not (lost := [name for name in _WORDS if name in found]):
        return None
    what = (
        "The container" if found & {"tmp", "system_files"} else f"Its {lost[-1].removesuffix('s')}"
    )
    listed = "; ".join(words[name] for name in lost)
    return {"lost": lost, "message": f"{what} has started afresh. Gone are: {listed}."}


def _earlier(execution: Execution) -> ExecutionQuerySet:
    """Leaves out those that started beside it, which are in the same container."""
    rows = Execution.objects.filter(workspace=execution.workspace_id, backend=execution.backend)
    if not rows.exclude(pk=execution.pk).exists():  # A first command is spared the queries below.
        return rows.none()
    for unsettled in rows.active().filter(background=True, pk__lt=execution.pk):
        lifecycle.refresh(unsettled)
    was_over = Q(finished_at__lt=execution.started_at)
    was_over |= Q(background=True, active_in=None, pk__lt=execution.pk)
    never_ran = Q(status=Status.FAILED, duration_ms=None) | Q(source="", purged=False)
    return rows.filter(was_over, may_write=True, started_at__isnull=False).exclude(never_ran)
