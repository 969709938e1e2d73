from collections.abc import Callable

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest
from django.http.response import HttpResponseBase

from primitives.errors import DeskhandError
from workspaces.api.errors import error_response

View = Callable[[HttpRequest], HttpResponseBase]


def check_host(view: View) -> View:
    """Stops a web page from reaching a loopback server by rebinding its own name."""

    def checked(request: HttpRequest) -> HttpResponseBase:
        try:
            request.get_host()
        except DisallowedHost:
            message = "The server does not answer to this host name (DESKHAND_ALLOWED_HOSTS)."
            return error_response(DeskhandError("EINVAL", message))
        return view(request)

    return checked
