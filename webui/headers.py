"""Pages show what agents wrote. Should any of it slip through as markup, it still cannot run."""

import secrets
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase

View = Callable[[HttpRequest], HttpResponseBase]

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def new_nonce() -> str:
    return secrets.token_urlsafe(16)


def allow_styles(response: HttpResponse, nonce: str) -> HttpResponse:
    """Admits the style sheets that the page's own script marks with the nonce."""
    own = "style-src 'self'"
    response["Content-Security-Policy"] = _POLICY.replace(own, f"{own} 'nonce-{nonce}'")
    return response


def protect(view: View) -> View:
    def protected(request: HttpRequest) -> HttpResponseBase:
        response = view(request)
        if not request.path.startswith("/api/"):
            response.setdefault("Content-Security-Policy", _POLICY)
            response.setdefault("Cache-Control", "no-store")
        return response

    return protected
