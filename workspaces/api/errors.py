"""Every error as {"error": {"code", "message", "path"}}, with the status that its code implies."""

import logging

from django.http import HttpResponse, JsonResponse

from primitives.errors import DeskhandError
from workspaces.errors import Throttled, as_deskhand_error

log = logging.getLogger(__name__)

_CODES = {
    400: "EINVAL ENAMETOOLONG ECONNABORTED",
    401: "EAUTH",
    403: "EACCES EROFS",
    404: "ENOENT",
    405: "EMETHOD",
    408: "ETIMEDOUT",
    409: "EEXIST ENOTEMPTY EISDIR ENOTDIR ELOOP ECONFLICT EBUSY EPIPE",
    410: "EEXPIRED",
    412: "EPRECONDITION",
    413: "EFBIG E2BIG",
    416: "ERANGE",
    429: "EAGAIN",
    501: "ENOTSUP",
    502: "ECONNREFUSED",
    503: "EUNAVAILABLE ENOIMAGE",
    507: "EDQUOT ENOSPC",
}
STATUSES = {code: status for status, codes in _CODES.items() for code in codes.split()}


def error_response(failure: Exception, *, is_logged: bool = True) -> JsonResponse:
    error = as_deskhand_error(failure)
    response = JsonResponse({"error": error.as_json()}, status=STATUSES.get(error.code, 500))
    if response.status_code >= 500:  # Django's own log line would not give the cause.
        response._has_been_logged = True  # type: ignore[attr-defined]
        if is_logged and error.code not in ("EDQUOT", "EINTERNAL", "ECONNREFUSED", "ENOTSUP"):
            log.warning("A request got %s: %s", error.code, error.message)
    if response.status_code == 401:
        response["WWW-Authenticate"] = "Bearer"
    set_retry_after(response, error)
    return response


def set_retry_after(response: HttpResponse, error: DeskhandError) -> None:
    if response.status_code in (429, 503):
        response["Retry-After"] = error.retry_after if isinstance(error, Throttled) else 1
