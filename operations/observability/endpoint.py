"""GET /metrics."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt

from operations.observability import gauges  # noqa: F401  They register themselves.
from primitives.errors import DeskhandError
from workspaces.api.endpoint import bearer_secret
from workspaces.api.errors import error_response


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
