"""Pages show what agents wrote. Should any of it slip through as markup, it still cannot run."""

from collections.abc import Callable

from django.http import HttpRequest
from django.http.response import HttpResponseBase

View = Callable[[HttpRequest], HttpResponseBase]

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def protect(view: View) -> View:
    def protected(request: HttpRequest) -> HttpResponseBase:
        response = view(request)
        if not request.path.startswith("/api/"):
            response.setdefault("Content-Security-Policy", _POLICY)
            response.setdefault("Cache-Control", "no-store")
        return response

    return protected
