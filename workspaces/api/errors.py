"""Every error as {"error": {"code", "message", "path"}}, with the status that its code implies."""

import logging
from collections.abc import Iterator
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.db import OperationalError
from django.http import HttpResponse, JsonResponse
from rest_framework import exceptions

from primitives.errors import DeskhandError, disk_full, is_disk_full
from workspaces.quotas.errors import Throttled

log = logging.getLogger(__name__)

_CODES = {
    400: "EINVAL ENAMETOOLONG ECONNABORTED",
    401: "EAUTH",
    403: "EACCES EROFS",
    404: "ENOENT",
    405: "EMETHOD",
    408: "ETIMEDOUT",
    409: "EEXIST ENOTEMPTY EISDIR ENOTDIR ELOOP ECONFLICT EBUSY",
    410: "EEXPIRED",
    412: "EPRECONDITION",
    413: "EFBIG E2BIG",
    416: "ERANGE",
    429: "EAGAIN",
    503: "EUNAVAILABLE ENOIMAGE",
    507: "EDQUOT ENOSPC",
}
STATUSES = {code: status for status, codes in _CODES.items() for code in codes.split()}


def as_deskhand_error(error: Exception) -> DeskhandError:
    if isinstance(error, DeskhandError):
        return error
    if isinstance(error, exceptions.ValidationError):
        return DeskhandError("EINVAL", " ".join(sentences(error.detail))[:2000])
    if isinstance(error, SuspiciousOperation):
        return DeskhandError("EINVAL", str(error))
    if is_disk_full(error):
        return disk_full()
    log.error("A request failed", exc_info=error)
    if isinstance(error, OperationalError):
        return DeskhandError("EUNAVAILABLE", f"The control database cannot be used: {error}")
    return DeskhandError("EINTERNAL", "Something went wrong on the server; its log says what.")


def sentences(detail: Any, field: str = "") -> Iterator[str]:
    if isinstance(detail, dict):
        for name, inner in detail.items():
            own = "" if name == "non_field_errors" else str(name)[:100]
            yield from sentences(inner, ".".join(filter(None, (field, own))))
    elif isinstance(detail, list):
        for inner in detail:
            yield from sentences(inner, field)
    else:
        yield f"{field}: {detail}" if field else str(detail)


def error_response(failure: Exception) -> JsonResponse:
    error = as_deskhand_error(failure)
    response = JsonResponse({"error": error.as_json()}, status=STATUSES.get(error.code, 500))
    if response.status_code >= 500:  # Django's own line has no cause.
        response._has_been_logged = True  # type: ignore[attr-defined]
        if error.code not in ("EDQUOT", "EINTERNAL"):
            log.warning("A request got %s: %s", error.code, error.message)
    if response.status_code == 401:
        response["WWW-Authenticate"] = "Bearer"
    say_when_to_retry(response, error)
    return response


def say_when_to_retry(response: HttpResponse, error: DeskhandError) -> None:
    if response.status_code in (429, 503):
        response["Retry-After"] = error.retry_after if isinstance(error, Throttled) else 1
