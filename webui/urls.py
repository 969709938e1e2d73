"""The URL table. Each page in a team declares its own path, with `gate.page`."""

from importlib import import_module
from pkgutil import iter_modules

from django.urls import path, register_converter
from django.urls.converters import IntConverter, StringConverter

from execution.api.executions import ID
from primitives import paths
from webui import gate, links, views
from webui.views import accounts, home


class Tail:
    """Converts the rest of the URL to a path in the workspace, which may be empty. A path that lies
    outside keeps its leading slash, and the gate refuses it."""

    regex = r"(?:/[\s\S]*)?"

    def to_python(self, value: str) -> bytes:
        path = paths.raw(value)[1:].rstrip(b"/")
        inside = paths.below_mount(path) if path.startswith(b"/") else None
        return path if inside is None else inside

    def to_url(self, value: bytes) -> str:
        return links.tail(value)


class Number(IntConverter):
    regex = "[0-9]{1,18}"


register_converter(Tail, "tail")
register_converter(Number, "number")
for _name, _regex in {
    "name": ID,
    "hex": "[0-9a-f]{32}",
    "format": "csv|jsonl",
    "stream": "stdout|stderr",
}.items():
    register_converter(type(_name, (StringConverter,), {"regex": _regex}), _name)

for _module in iter_modules(views.__path__, "webui.views."):
    import_module(_module.name)

app_name = "webui"
urlpatterns = [
    path("", home.home),
    path("login", accounts.sign_in),
    path("logout", accounts.sign_out),
    path("password", accounts.change_password),
    *(path(route, view, name=name) for route, view, name in gate.pages),
]
