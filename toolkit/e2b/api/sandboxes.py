"""The routes that manage sandboxes and snapshots. They take the API key."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, unquote

from django.conf import settings
from django.http import JsonResponse
from rest_framework import serializers

from execution.services import containers, templates
from primitives.errors import DeskhandError
from sharing.addresses import origin
from sharing.services import previews
from toolkit.e2b.api.endpoint import Call, Json, plain_failure, route, unsupported
from toolkit.e2b.models import Sandbox, Snapshot
from toolkit.e2b.services import credentials, sandboxes, snapshots
from workspaces.api.paging import MOST_ROWS
from workspaces.api.parsing import LONGEST_SECONDS, Environment, Query, StrictFields, Text
from workspaces.api.workspaces import Labels
from workspaces.models import NO_NETWORK, validate_name
from workspaces.services import workspaces

ENVD_VERSION = "0.6.4"  # The SDKs decide by it which features to use.
_ALL = r"(?:v2/)?sandboxes"
_ONE = rf"{_ALL}/(?P<sandbox>[^/]+)"
_EVERYWHERE = "0.0.0.0/0"
_NEVER = datetime(9999, 1, 1, tzinfo=UTC)
_NO_MEMORY = 'Deskhand keeps files, and neither memory nor processes. Use the mode "filesystem".'
_NO_SIZES = "A backend's limits set the size of every sandbox."
_NO_RULES = "A network policy says what a sandbox may reach."


class Seconds(serializers.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"min_value": 0, "max_value": LONGEST_SECONDS} | options)


class Refused(serializers.JSONField):
    """It takes only values that ask for nothing, such as false or an empty list."""

    def __init__(self, why: str) -> None:
        super().__init__(required=False, allow_null=True)
        self._why = why

    def to_internal_value(self, data: Any) -> Any:
        if data and data != {"enabled": False}:
            raise unsupported(f"{self.field_name} is not supported. {self._why}")


class NetworkChange(StrictFields):
    allow_internet_access = serializers.BooleanField(default=None, allow_null=True)
    denyOut = serializers.ListField(child=Text(), default=list)
    allowOut = Refused(_NO_RULES)
    rules = Refused(_NO_RULES)
    dnsServers = Refused(_NO_RULES)
    egressProxy = Refused(_NO_RULES)

    def validate_denyOut(self, denied: list[str]) -> list[str]:
        if denied and _EVERYWHERE not in denied:
            raise unsupported(f"denyOut can only deny all traffic. {_NO_RULES}")
        return denied


class Network(NetworkChange):
    allowPublicTraffic = serializers.BooleanField(default=True)
    exposeLocalhostPorts = serializers.BooleanField(default=True)
    maskRequestHost = Refused("A server in the sandbox sees the host that was asked for.")
    httpsPorts = Refused("A server in the sandbox must speak plain HTTP.")

    def validate_exposeLocalhostPorts(self, is_exposed: bool) -> bool:
        if not is_exposed:
            raise unsupported("Ports on localhost cannot be hidden. Use allowPublicTraffic.")
        return is_exposed


class Timed(StrictFields):
    timeout = Seconds(min_value=1, default=300)


class Resume(Timed):
    memory = Refused(_NO_MEMORY)
    cpuCount = Refused(_NO_SIZES)
    memoryMB = Refused(_NO_SIZES)
    autoPause = Refused("Choose that when you create the sandbox.")


class NewSandbox(Timed):
    templateID = Text(max_length=64)
    metadata = Labels(default=dict)
    envVars = Environment(default=dict)
    secure = serializers.BooleanField(required=False)  # Every sandbox needs its access token.
    allow_internet_access = serializers.BooleanField(default=None, allow_null=True)
    network = Network(default=dict)
    autoPause = serializers.BooleanField(default=False)
    pausedRetentionSeconds = Seconds(default=None, allow_null=True)
    autoPauseMemory = Refused(_NO_MEMORY)
    autoResume = Refused("A pause ends its servers, so resume it with `connect`.")
    cpuCount = Refused(_NO_SIZES)
    memoryMB = Refused(_NO_SIZES)
    mcp = Refused("Each workspace has Deskhand's own MCP server.")
    iam = Refused("Use a policy's secrets.")
    volumeMounts = Refused("Use Deskhand's mounts.")


class Timeout(StrictFields):
    timeout = Seconds()


class Retention(StrictFields):
    pausedRetentionSeconds = Seconds(allow_null=True)


class Pause(StrictFields):
    memory = Refused(_NO_MEMORY)
    requireHealthyGuest = serializers.BooleanField(required=False)  # Only memory would need it.


class Forks(Timed):
    count = serializers.IntegerField(min_value=1, max_value=20, default=1)


class NewSnapshot(StrictFields):
    name = Text(default=None, validators=[validate_name])
    memory = Refused(_NO_MEMORY)


class Paged(Query):
    limit = serializers.IntegerField(min_value=1, default=100)
    nextToken = serializers.IntegerField(min_value=1, max_value=2**62, default=None)


class Search(Paged):
    metadata = Text(default="", allow_blank=True)
    state = serializers.ListField(child=Text(), default=list)
    order = serializers.ChoiceField(("asc", "desc"), default="desc")
    startedAfter = serializers.DateTimeField(default=None)
    template = Text(default=None)

    def validate_state(self, given: list[str]) -> set[str]:
        states = {state for some in given for state in some.split(",")}
        if not states <= {"running", "paused"}:
            raise serializers.ValidationError("Use running or paused.")
        return states


class SnapshotSearch(Paged):
    sandboxID = Text(default=None)
    name = Text(default=None)


def _state(sandbox: Sandbox) -> str:
    return "paused" if sandbox.paused_at else "running"


def _described(call: Call, sandbox: Sandbox) -> Json:
    workspace = sandbox.workspace
    backend = containers.usual_backend(workspace)
    options = containers.usual(workspace).options if backend else settings.CONTAINER
    return {
        "sandboxID": credentials.id_of(sandbox),
        "clientID": "deskhand",
        "templateID": sandbox.template,
        "alias": sandbox.template,
        "domain": call.address.domain or previews.domain(origin(call.request)).netloc,
        "envdVersion": ENVD_VERSION,
        "state": _state(sandbox),
        "startedAt": workspace.created_at,
        "endAt": sandbox.ends_at or _NEVER,
        "expiresAt": workspace.expires_at if sandbox.paused_at else None,
        "pausedRetentionSeconds": sandbox.paused_seconds,
        "lifecycle": {
            "onTimeout": "pause" if sandbox.pauses_at_timeout else "kill",
            "autoResume": False,
        },
        "metadata": workspace.labels,
        "allowInternetAccess": workspace.policy_for(backend or "") != NO_NETWORK,
        "network": {"allowPublicTraffic": sandbox.has_public_ports},
        "cpuCount": max(round(options.cpus), 1),
        "memoryMB": options.memory_bytes >> 20,
        "diskSizeMB": options.disk_bytes >> 20,
    }


def _opened(call: Call, sandbox: Sandbox) -> Json:
    owners = sandbox.workspace_id, call.actor.token_id
    return _described(call, sandbox) | {
        "envdAccessToken": credentials.token_for("access", *owners),
        "trafficAccessToken": credentials.token_for("traffic", *owners),
    }


def _made(reply: Any) -> JsonResponse:
    return JsonResponse(reply, status=201, safe=False)


def _page(call: Call, rows: Iterable[Any], render: Callable[[Any], Json]) -> JsonResponse:
    limit = min(call.query["limit"], MOST_ROWS)
    found = list(islice(rows, limit + 1))
    headers = {"X-Next-Token": str(found[limit].pk)} if found[limit:] else {}
    return JsonResponse(list(map(render, found[:limit])), safe=False, headers=headers)


@route("POST", _ALL, sandboxes.CREATE, body=NewSandbox)
def create(call: Call) -> JsonResponse:
    asked, network = call.body, call.body["network"]
    wants_internet = False if network.get("denyOut") else asked["allow_internet_access"]
    if wants_internet and "/v2/" not in call.address.path:  # Older SDKs send it unasked.
        wants_internet = None
    made = sandboxes.create(
        call.actor,
        asked["templateID"],
        asked["timeout"],
        asked["metadata"],
        asked["envVars"],
        wants_internet,
        call.request.headers.get("Idempotency-Key"),
        has_public_ports=network.get("allowPublicTraffic", True),
        pauses_at_timeout=asked["autoPause"],
        paused_seconds=asked["pausedRetentionSeconds"],
    )
    return _made(_opened(call, made))


@route("GET", _ALL, sandboxes.LIST, query=Search)
def list_sandboxes(call: Call) -> JsonResponse:
    asked, is_rising = call.query, call.query["order"] == "asc"
    filters = {
        "pk__gte" if is_rising else "pk__lte": asked["nextToken"],
        "workspace__created_at__gte": asked["startedAfter"],
        "template": asked["template"],
    }
    rows = sandboxes.list_sandboxes(call.actor).order_by("pk" if is_rising else "-pk")
    rows = rows.filter(**{name: value for name, value in filters.items() if value})
    # The SDKs quote each name and value, and then the whole again.
    pairs = parse_qsl(asked["metadata"], keep_blank_values=True)
    labels = {(unquote(name), unquote(value)) for name, value in pairs}
    states = asked["state"] or {"running", "paused"}
    chosen = (
        one
        for one in rows.iterator()
        if _state(one) in states and labels <= one.workspace.labels.items()
    )
    return _page(call, chosen, lambda one: _described(call, one))


@route("GET", _ONE, sandboxes.READ)
def read(call: Call) -> Json:
    return _described(call, sandboxes.read(call.actor, call.sandbox))


@route("DELETE", _ONE, sandboxes.KILL)
def kill(call: Call) -> None:
    workspaces.delete(call.actor, call.workspace)


@route("POST", f"{_ONE}/connect", sandboxes.CONNECT, body=Resume)
def connect(call: Call) -> Json:
    return _opened(call, sandboxes.connect(call.actor, call.sandbox, call.body["timeout"]))


@route("POST", f"{_ONE}/resume", sandboxes.CONNECT, body=Resume)
def resume(call: Call) -> JsonResponse:
    return _made(connect(call))


@route("POST", f"{_ONE}/timeout", sandboxes.UPDATE, body=Timeout)
def set_timeout(call: Call) -> None:
    sandboxes.set_timeout(call.actor, call.sandbox, call.body["timeout"])


@route("PUT", f"{_ONE}/paused-retention", sandboxes.UPDATE, body=Retention)
def set_paused_retention(call: Call) -> None:
    sandboxes.set_paused_retention(call.actor, call.sandbox, call.body["pausedRetentionSeconds"])


@route("PUT", f"{_ONE}/network", sandboxes.UPDATE, body=NetworkChange)
def set_network(call: Call) -> None:
    wants_internet = False if call.body["denyOut"] else call.body["allow_internet_access"]
    if wants_internet is None:
        raise DeskhandError("EINVAL", "Give allow_internet_access, to turn the network on or off.")
    sandboxes.set_network(call.actor, call.sandbox, wants_internet)


@route("POST", f"{_ONE}/pause", sandboxes.PAUSE, body=Pause)
def pause(call: Call) -> None:
    sandboxes.pause(call.actor, call.sandbox)


@route("POST", f"{_ONE}/fork", sandboxes.FORK, body=Forks)
def fork(call: Call) -> JsonResponse:
    """Each fork succeeds or fails by itself."""
    sandboxes.commit_work(call.actor, call.sandbox)
    outcomes: list[Json] = []
    for _ in range(call.body["count"]):
        try:
            made = sandboxes.fork(call.actor, call.sandbox, call.body["timeout"])
        except DeskhandError as error:
            status = plain_failure(error).status_code
            outcomes.append({"error": {"code": status, "message": error.message}})
        else:
            outcomes.append({"sandbox": _opened(call, made)})
    return _made(outcomes)


def _snapshot(snapshot: Snapshot) -> Json:
    return {"snapshotID": snapshot.template.name, "names": [snapshot.template.name]}


@route("POST", f"{_ONE}/snapshots", sandboxes.FORK, body=NewSnapshot)
def save_snapshot(call: Call) -> JsonResponse:
    return _made(_snapshot(snapshots.save(call.actor, call.sandbox, call.body["name"])))


@route("GET", "snapshots", templates.LIST, query=SnapshotSearch)
def list_snapshots(call: Call) -> JsonResponse:
    filters = {
        "pk__lte": call.query["nextToken"],
        "sandbox": (call.query["sandboxID"] or "")[: credentials.NAME_LENGTH],
        "template__name": call.query["name"],
    }
    rows = snapshots.list_snapshots(call.actor).order_by("-pk")
    rows = rows.filter(**{name: value for name, value in filters.items() if value})
    return _page(call, rows.iterator(), _snapshot)


@route("DELETE", "templates/(?P<name>[^/]+)", templates.DELETE)
def delete_snapshot(call: Call, name: str) -> None:
    snapshots.delete(call.actor, name)


@route("GET", "health", containers.READ, "access")
def health(call: Call) -> None:
    sandboxes.read(call.actor, call.sandbox)
