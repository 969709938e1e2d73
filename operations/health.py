"""Whether executions can be accepted."""

import logging

from celery import current_app
from django.conf import settings
from django.db import DatabaseError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse

from primitives.errors import DeskhandError
from workspaces.api.errors import error_response
from workspaces.placement import placement
from workspaces.store import locks

log = logging.getLogger(__name__)

_was_ready = False


def why_not_started() -> str | None:
    for name, lock in (("worker", settings.WORKER_LOCK), ("gateway", settings.GATEWAY_LOCK)):
        if not locks.is_held(lock):
            cause = ", or cannot reach REDIS_URL" * bool(name == "worker" and settings.REDIS_URL)
            return f"The {name} is not running{cause}."
    return None


def _why_unready() -> str | None:
    if reason := why_not_started():
        return reason
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError:
        return "The database does not answer."
    if not placement.is_taking_work():
        return "The node is drained, or has no lease."
    return why_no_broker()


def why_no_broker() -> str | None:
    try:
        with current_app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
    except Exception:  # Each transport has errors of its own.
        return "The broker does not answer."
    return None


def healthz(request: HttpRequest) -> HttpResponse:
    """Logs only a change for the worse. A start is not one, and probes come every few seconds."""
    global _was_ready
    reason = _why_unready()
    if reason and _was_ready:
        log.warning("The server is no longer ready. %s", reason)
    _was_ready = not reason
    if reason:
        return error_response(DeskhandError("EUNAVAILABLE", reason), is_logged=False)
    return JsonResponse({"ok": True})
