from importlib import import_module
from pkgutil import iter_modules

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, include, path, re_path
from django.views.decorators.csrf import csrf_exempt
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerView

from cluster import calls
from operations.health import healthz
from operations.observability.asgi import UNMATCHED
from operations.observability.endpoint import metrics
from primitives.errors import DeskhandError
from sharing import public
from toolkit import mcp
from toolkit.e2b.api import endpoint as e2b
from workspaces.api.endpoint import Endpoint
from workspaces.api.errors import error_response


@csrf_exempt
def no_route(request: HttpRequest) -> HttpResponse:
    return error_response(DeskhandError("ENOENT", "There is no such route. See /api/v1/docs."))


def _api() -> list[URLPattern]:
    for app in ("workspaces", "execution", "egress", "mounts", "sharing", "toolkit", "toolkit.e2b"):
        api = import_module(f"{app}.api")
        for module in iter_modules(getattr(api, "__path__", []), f"{app}.api."):
            import_module(module.name)
    rest = [re_path(pattern, view.as_view()) for pattern, view in Endpoint.served.items()]
    return rest + e2b.url_patterns()


admin.autodiscover()
urlpatterns = [
    path("admin", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
    re_path(r"^healthz/?\Z", healthz),
    re_path(r"^metrics/?\Z", metrics),
    # These need no token, because they describe the product and not an installation.
    path("api/v1/schema", SpectacularJSONAPIView.as_view(), name="schema"),
    path("api/v1/docs", SpectacularSwaggerView.as_view(url_name="schema")),
    *_api(),
    re_path(r"^mcp/(?P<workspace>[^/]+)(?:/(?P<code>code))?/?\Z", mcp.endpoint),
    re_path(r"^(?:api/|mcp(?:/|\Z))", no_route, name=UNMATCHED),
    path("cluster/call", calls.endpoint),
    re_path(r"^git/", public.git),
    re_path(r"^assets/(?P<signed>[\w.-]{1,200})(?:/[^/]*)?\Z", public.asset),
    path("", include("webui.urls")),
]

handler404 = "webui.views.home.no_page"
