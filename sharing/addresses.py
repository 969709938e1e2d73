"""Where the server is reached: from outside, and from a container."""

from django.conf import settings
from django.http import HttpRequest
from django.http.request import validate_host

from computerd.inside.agent import PROXY_PORT
from egress import hosts, urls
from execution.models import Commit, Execution

INSIDE = "http://artifacts.internal"
# The gateway refuses it in plain words. The real URL becomes its query, which is in no event.
_NOWHERE = f"{INSIDE}/dry-run?"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def origin(request: HttpRequest | None = None) -> str:
    asked = request and request.build_absolute_uri("/").rstrip("/")
    return str(settings.PUBLIC_URL or asked or settings.SERVED_URL)


def is_this_server(asked: urls.Origin) -> bool:
    if asked in [urls.parse(one).origin for one in (INSIDE, origin())]:
        return True
    is_elsewhere = asked.host in _LOOPBACK and not settings.SERVED_URL.endswith(f":{asked.port}")
    return validate_host(hosts.join(asked.host), settings.ALLOWED_HOSTS) and not is_elsewhere


def git_environment(execution: Execution) -> dict[str, str]:
    """For a container, whose git would take a loopback address for its own, and hide an HTTPS
    request from the gateway."""
    # The command itself may make the first artifact.
    own, port = f"/git/{execution.workspace_id.hex}/", settings.SERVED_URL.rpartition(":")[2]
    origins = {origin(), *(f"http://{host}:{port}" for host in settings.ALLOWED_HOSTS)}
    config = [(f"url.{INSIDE}{own}.insteadOf", one + own) for one in sorted(origins)]
    if execution.commit == Commit.NEVER:
        starts = ("https://", "http://", "ssh://", "git://", "git@")
        config += [(f"url.{_NOWHERE}.pushInsteadOf", start) for start in starts]
    config += [(f"http.{INSIDE}.proxy", f"http://127.0.0.1:{PROXY_PORT}")]  # Under `direct` too.
    variables = {"GIT_CONFIG_COUNT": str(len(config))}
    for number, (key, value) in enumerate(config):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables
