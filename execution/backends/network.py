"""How an execution reaches the gateway, and the artifacts of its own workspace."""

import socket

from django.conf import settings

from computerd import gateway
from computerd.inside.agent import PROXY_PORT
from execution.models import Commit, Execution

DRY_RUN = 'A dry run ("commit": "never") publishes and pushes nothing.'
INSIDE = "http://artifacts.internal"
# A dry run's pushes go here, and the gateway refuses them in plain words. The real URL becomes the
# query, which no event records.
_NOWHERE = f"{INSIDE}/dry-run?"


def caller_of(execution: Execution) -> gateway.Caller:
    who = execution.workspace_id.hex, execution.backend, execution.actor, execution.name
    is_dry_run = execution.commit == Commit.NEVER
    return gateway.Caller(*who, [str(execution.denied_path)], execution.may_write, is_dry_run)


def connect(execution: Execution, peer: socket.socket) -> None:
    """Hands one of an isolate's connections to the gateway."""
    gateway.hand_over(str(settings.GATEWAY_SOCKET), caller_of(execution), peer)


def git_environment(execution: Execution) -> dict[str, str]:
    """Points a container's git at `artifacts.internal`. It would otherwise take the server's
    loopback address for its own, or hide an HTTPS request from the gateway."""
    # This is always set, since the command itself may make the first artifact.
    own, port = f"/git/{execution.workspace_id.hex}/", settings.SERVED_URL.rpartition(":")[2]
    served = settings.PUBLIC_URL or settings.SERVED_URL
    origins = {served, *(f"http://{host}:{port}" for host in settings.ALLOWED_HOSTS)}
    config = [(f"url.{INSIDE}{own}.insteadOf", one + own) for one in sorted(origins)]
    if execution.commit == Commit.NEVER:
        starts = ("https://", "http://", "ssh://", "git://", "git@")
        config += [(f"url.{_NOWHERE}.pushInsteadOf", start) for start in starts]
    # A container with the `direct` policy needs the gateway for this host too.
    config += [(f"http.{INSIDE}.proxy", f"http://127.0.0.1:{PROXY_PORT}")]
    variables = {"GIT_CONFIG_COUNT": str(len(config))}
    for number, (key, value) in enumerate(config):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables
