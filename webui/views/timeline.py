"""The timeline: finding revisions, and naming them as snapshots."""

from collections.abc import Callable

from django import forms
from django.http import HttpResponse

from execution.services import executions
from primitives import paths
from webui import links
from webui.forms import name_field, revision_field, show_errors_in
from webui.gate import WORKSPACE, Visit, page, see_other
from workspaces.api.files import path_in_url
from workspaces.services import snapshots, timeline
from workspaces.store import Revision
from workspaces.store.revisions import BY_JOBS, BY_TERMINAL

PAGE = 50
_SNAPSHOTS = 50
# Each kind has a label, and the starts of its operations' names.
_KINDS = {
    "commands": ("Commands and terminals", ("exec.commit", "exec.apply", BY_TERMINAL)),
    "files": ("Edits and uploads", ("file.", "archive.")),
    "undos": ("Undos, restores and merges", ("exec.undo", "revision.", "workspace.merge")),
    "jobs": ("Background jobs", (BY_JOBS,)),
}
_NO_JOBS = "no-jobs"


class SnapshotForm(forms.Form):
    name = name_field(autofocus=False)
    revision = revision_field()


def _filter(visit: Visit) -> Callable[[Revision, list[str]], bool]:
    typed, kind = visit.text("q").strip(), visit.text("kind")
    wanted, commands = typed.casefold(), set[str]()
    if typed:
        rows = executions.list_executions(visit.actor, visit.workspace)
        commands.update(rows.mentioning(typed).values_list("name", flat=True))

    def accept(revision: Revision, names: list[str]) -> bool:
        author = revision.author
        if kind in _KINDS and not author.operation.startswith(_KINDS[kind][1]):
            return False
        if kind == _NO_JOBS and revision.is_by_jobs:
            return False
        if not typed or typed == str(revision.number):
            return True
        own = (author.detail.get(name) or "" for name in ("destination", "source", "snapshot"))
        target = paths.absolute(author.target) if author.target else ""
        ran = [author.execution, author.detail.get("parent"), *author.detail.get("jobs_of", ())]
        words = "\n".join([author.actor, target, *own, *names])
        return wanted in words.casefold() or not commands.isdisjoint(ran)

    return accept


@page(WORKSPACE + "/timeline<tail:path>", timeline.LIST)
def listing(visit: Visit, path: bytes, form: SnapshotForm | None = None) -> HttpResponse:
    actor, workspace = visit.actor, visit.workspace
    if "path" in visit.request.GET:  # A form cannot put it into the address itself.
        typed = links.tail(paths.plain(path_in_url(visit.request.GET["path"].strip())))
        kept = links.query(q=visit.text("q"), kind=visit.text("kind"))
        return see_other(f"{visit.url}/timeline{typed}{kept}")
    asked = visit.number("start"), _filter(visit), not visit.text("unfolded")
    found, has_path = timeline.review(actor, workspace, path, PAGE, *asked)
    names = [(workspace.id, logged.revision.author.execution or "") for logged in found.results]
    sources = executions.source_previews(actor, names, workspace)
    named = snapshots.list_snapshots(actor, workspace, visit.text("snapshots"), _SNAPSHOTS + 1)
    return visit.render(
        "timeline.html",
        form=form or SnapshotForm(initial={"revision": visit.text("revision")}),
        path=path,
        has_path=has_path,
        head=found.revision,
        kinds=[(_NO_JOBS, "All but jobs"), *((name, one[0]) for name, one in _KINDS.items())],
        rows=[(one, sources.get(name)) for one, name in zip(found.results, names, strict=True)],
        following=found.cursor and found.cursor.decode(),
        snapshots=named[:_SNAPSHOTS],
        more_snapshots=named[_SNAPSHOTS].name if named[_SNAPSHOTS:] else None,
    )


@page(WORKSPACE + "/snapshots", snapshots.CREATE, "POST")
def snapshot(visit: Visit) -> HttpResponse:
    form = SnapshotForm(visit.posted)
    if form.is_valid():
        with show_errors_in(form):
            made = snapshots.create(visit.actor, visit.workspace, **form.cleaned_data)
            message = f"Revision {made.revision} is kept as {made.name}."
            return visit.done(message, f"{visit.url}/timeline")
    return listing(visit.at(f"{visit.url}/timeline"), b"", form)


@page(WORKSPACE + "/snapshots/<name:snapshot>/delete", snapshots.DELETE, "POST")
def delete_snapshot(visit: Visit, snapshot: str) -> HttpResponse:
    snapshots.delete(visit.actor, visit.workspace, snapshot)
    return visit.done(f"Deleted the snapshot {snapshot}.", f"{visit.url}/timeline")
