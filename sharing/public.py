"""The two addresses outside the API: an artifact's remote, and an asset's link."""

import base64
from contextlib import suppress
from functools import partial

from django.http import FileResponse, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from primitives.errors import DeskhandError
from sharing.services import artifact_tokens, assets
from sharing.services.transfers import ADDRESS, Answer, Transfer
from workspaces.api import streams
from workspaces.api.asgi import Body, Deferred, streams_body
from workspaces.api.endpoint import bearer_secret
from workspaces.api.errors import STATUSES, set_retry_after
from workspaces.errors import as_deskhand_error
from workspaces.quotas import rate


class _Download(FileResponse):
    block_size = 1 << 18


def _refusal(failure: Exception) -> HttpResponse:
    """The reply is plain text, which git prints."""
    error = as_deskhand_error(failure)
    status = STATUSES.get(error.code, 500)
    response = HttpResponse(f"{error.message}\n", "text/plain; charset=utf-8", status)
    if status == 401:
        response["WWW-Authenticate"] = 'Basic realm="Deskhand"'
    set_retry_after(response, error)
    return response


def _secret(header: str) -> str:
    scheme, _, encoded = header.partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            user, _, password = base64.b64decode(encoded).decode().partition(":")
            return password or user
    return bearer_secret(header)


def _reply(answer: Answer) -> HttpResponseBase:
    return _Download(answer.file, content_type=answer.content_type)


@csrf_exempt
@streams_body
def git(request: HttpRequest) -> HttpResponseBase:
    try:
        if not (address := ADDRESS.fullmatch(request.path)):
            raise DeskhandError("ENOENT", "This is the remote of a git repository. Clone it.")
        # git always asks without a password first, so that is no event.
        if not (secret := _secret(request.headers.get("Authorization", ""))):
            raise DeskhandError("EAUTH", "Give the artifact's token as the password.")
        sender = request.META.get("REMOTE_ADDR", "")
        authenticate = partial(
            artifact_tokens.authenticate, secret, sender, address["workspace"], address["name"]
        )
        is_gzipped = request.headers.get("Content-Encoding", "").endswith("gzip")
        query = request.META["QUERY_STRING"]
        transfer = Transfer(
            authenticate, address, request.method or "", query, is_gzipped, admit=rate.admit
        )
        if request.method == "GET":
            return _reply(transfer.finish())
    except Exception as error:
        return _refusal(error)

    async def finish(body: Body) -> HttpResponseBase:
        try:
            return await streams.receive(transfer, _reply).finish(body)
        except Exception as error:
            return _refusal(error)

    return Deferred(finish)


@require_safe
def asset(request: HttpRequest, signed: str) -> HttpResponseBase:
    try:
        address = request.META.get("REMOTE_ADDR", "")
        found, content = assets.open_link(signed, request.method or "GET", address)
    except DeskhandError as error:
        return _refusal(error)
    response: HttpResponseBase
    if isinstance(content, str):
        response = HttpResponse(status=302, headers={"Location": content})
        response["Cache-Control"] = "no-store"
    else:
        response = _Download(content, content_type=found.content_type)
        response["Content-Disposition"] = assets.disposition(found)
    response["Content-Security-Policy"] = "sandbox; default-src 'none'; img-src 'self'"
    response["Referrer-Policy"] = "no-referrer"
    response["X-Robots-Tag"] = "noindex"
    return response
