"""The /metrics view, and the gauges that are read at each scrape."""

import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import psutil
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt

from execution.admission import running
from execution.container_registry import containers_folder
from execution.models import ACTIVE
from operations.observability import process_slots
from primitives.errors import DeskhandError
from telemetry.metrics import gauge
from workspaces.api.endpoint import bearer_secret
from workspaces.api.errors import error_response
from workspaces.models import Workspace
from workspaces.store import locks


@csrf_exempt
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        return error_response(DeskhandError("ENOENT", "Metrics are off (DESKHAND_METRICS_TOKEN)."))
    secret = bearer_secret(request.headers.get("Authorization", ""))
    if not constant_time_compare(secret, settings.METRICS_TOKEN):
        message = "Send DESKHAND_METRICS_TOKEN as the bearer token."
        return error_response(DeskhandError("EAUTH", message))
    if request.method not in ("GET", "HEAD"):
        return error_response(DeskhandError("EMETHOD", "This route takes GET, HEAD."))
    from operations.observability import prometheus

    return HttpResponse(prometheus.scrape(), content_type=prometheus.CONTENT_TYPE)


@gauge("executions_active", "Executions that are queued or running.", "status")
def executions_active() -> dict[str, int]:
    found = Counter(running.on_this_node().values_list("status", flat=True))
    return {str(status): found[status] for status in ACTIVE}


@gauge("containers", "Running containers.")
def containers() -> int:
    return sum(map(locks.is_held, containers_folder().glob("*.lock")))


@gauge("workspaces", "Workspaces that are not deleted.")
def workspaces() -> int:
    return Workspace.objects.filter(deleted_at=None).count()


@gauge("disk_free_bytes", "Free space on the data folder's disk.")
def disk_free() -> int:
    return shutil.disk_usage(settings.DATA_DIR).free


@gauge("disk_size_bytes", "The size of the data folder's disk.")
def disk_size() -> int:
    return shutil.disk_usage(settings.DATA_DIR).total


def _by_process(measure: Callable[[psutil.Process], int]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for name, pid in process_slots.holders():
        with suppress(psutil.Error):
            totals[name] += measure(psutil.Process(pid))
    return totals


@gauge("process_resident_bytes", "Resident memory of the server's processes.", "process")
def resident() -> Counter[str]:
    return _by_process(lambda process: process.memory_info().rss)


@gauge("process_open_files", "Open descriptors of the server's processes.", "process")
def open_files() -> Counter[str]:
    return _by_process(psutil.Process.num_fds)
