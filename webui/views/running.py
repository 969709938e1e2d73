"""What a workspace's container is running: executions, jobs, ports and previews."""

from dataclasses import replace
from uuid import UUID

from django import forms
from django.http import HttpResponse

from execution.models import Execution
from execution.services import containers
from primitives.errors import DeskhandError
from sharing.addresses import origin
from sharing.services import previews
from webui.gate import WORKSPACE, Visit, page
from webui.views.executions import summary
from webui.views.sharing import LIFETIMES
from workspaces.models import Scope

_PROCESSES = 200
_RESET = replace(containers.STOP, scopes=(Scope.EXEC, Scope.WRITE))


class PreviewForm(forms.Form):
    port = forms.IntegerField(min_value=1, max_value=65535)
    expires_in = forms.TypedChoiceField(label="For", choices=LIFETIMES, coerce=int)


def _backend(visit: Visit) -> str:
    named = visit.request.POST.get("backend") or visit.text("backend")
    return named or containers.usual_backend(visit.workspace) or ""


def _back(visit: Visit, message: str) -> HttpResponse:
    return visit.done(message, f"{visit.url}/running?backend={_backend(visit)}")


@page(WORKSPACE + "/running", containers.LIST_JOBS, name="running")
def show(visit: Visit) -> HttpResponse:
    actor, workspace, backend = visit.actor, visit.workspace, _backend(visit)
    active = list(Execution.objects.filter(active_in=workspace.id).order_by("id"))
    may_preview = all(map(actor.has, previews.LIST.scopes))
    links = previews.list_previews(actor, workspace) if may_preview else []
    jobs = containers.list_jobs(actor, workspace, backend) if backend else []
    return visit.render(
        "running.html",
        backend=backend,
        backends=containers.offered(workspace),
        container=backend and containers.read(actor, workspace, backend),
        executions=[summary(one) for one in active],
        jobs=jobs[:_PROCESSES],
        more_jobs=max(len(jobs) - _PROCESSES, 0),
        ports=containers.ports(workspace, backend) if backend else [],
        may_preview=may_preview,
        previews=[previews.described(one, origin(visit.request)) for one in links],
        lifetimes=LIFETIMES,
    )


@page(WORKSPACE + "/container/stop", containers.STOP, "POST")
def stop_container(visit: Visit) -> HttpResponse:
    containers.stop(visit.actor, visit.workspace, _backend(visit))
    return _back(visit, "The container has stopped.")


@page(WORKSPACE + "/container/reset", _RESET, "POST")
def reset_container(visit: Visit) -> HttpResponse:
    containers.stop(visit.actor, visit.workspace, _backend(visit), reset=True)
    return _back(visit, "The container has been reset.")


@page(WORKSPACE + "/processes/<number:pid>/stop", containers.KILL_JOB, "POST")
def stop_job(visit: Visit, pid: int) -> HttpResponse:
    containers.kill_job(visit.actor, visit.workspace, _backend(visit), pid)
    return _back(visit, f"Process {pid} has ended.")


@page(WORKSPACE + "/previews", previews.CREATE, "POST")
def open_preview(visit: Visit) -> HttpResponse:
    if not (form := PreviewForm(visit.posted)).is_valid():
        raise DeskhandError("EINVAL", "Give a port from 1 to 65535, and a time from the list.")
    made = previews.create(
        visit.actor, visit.workspace, **form.cleaned_data, backend=_backend(visit)
    )
    return _back(visit, f"Port {made.port} has a preview now.")


@page(WORKSPACE + "/previews/<hex:preview>/revoke", previews.DELETE, "POST")
def revoke_preview(visit: Visit, preview: str) -> HttpResponse:
    previews.delete(visit.actor, visit.workspace, UUID(preview))
    return _back(visit, "The preview is revoked.")
