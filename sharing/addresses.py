"""The addresses at which the server is reached, from outside and from a container."""

from django.conf import settings
from django.http import HttpRequest
from django.http.request import validate_host

from egress import hosts, urls
from execution.backends.network import INSIDE


def origin(request: HttpRequest | None = None) -> str:
    asked = request and request.build_absolute_uri("/").rstrip("/")
    return str(settings.PUBLIC_URL or asked or settings.SERVED_URL)


def is_this_server(asked: urls.Origin) -> bool:
    if asked in [urls.parse(one).origin for one in (INSIDE, origin())]:
        return True
    is_our_port = settings.SERVED_URL.endswith(f":{asked.port}")
    is_elsewhere = asked.host in hosts.LOOPBACK_NAMES and not is_our_port
    return validate_host(hosts.join(asked.host), settings.ALLOWED_HOSTS) and not is_elsewhere
