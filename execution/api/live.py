"""The routes for a command that is still running: input, its terminal, and attaching to it."""

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers

from execution import output
from execution.api.attachment import Attachment
from execution.api.executions import EXECUTION, Size, decoded
from execution.models import Execution
from execution.services import executions, live
from workspaces.access import Actor
from workspaces.api import streams, websocket
from workspaces.api.endpoint import Call, Endpoint, route
from workspaces.api.parsing import Bytes, Query, StrictFields
from workspaces.api.websocket import Upgrade, takes_websocket
from workspaces.models import Workspace

SCROLLBACK_BYTES = 1 << 20
_ASCIICAST = "application/x-asciicast"


class Input(StrictFields):
    data = Bytes(default=b"")  # type: ignore[assignment]
    encoding = serializers.ChoiceField(("utf8", "base64"), default="utf8")
    close = serializers.BooleanField(default=False, help_text="End the input, after `data`.")


class AttachQuery(Query):
    after = serializers.IntegerField(
        min_value=0, default=None, help_text="Go on behind the message with this `position`."
    )
    tail = serializers.IntegerField(
        min_value=0,
        default=SCROLLBACK_BYTES,
        help_text="Without `after`: how many bytes of scrollback.",
    )


class Stdin(Endpoint, path=EXECUTION + "/stdin"):
    @route(live.INPUT, "Send input to a running command", body=Input)
    def post(self, call: Call, execution: str) -> None:
        """Only whoever started it may. A refused request has sent nothing."""
        data = decoded(call.body["data"], call.body["encoding"], "data")
        live.send_input(call.actor, call.workspace, execution, data, call.body["close"])


class Resize(Endpoint, path=EXECUTION + "/resize"):
    @route(live.RESIZE, "Resize a terminal", body=Size)
    def post(self, call: Call, execution: str) -> None:
        live.resize(call.actor, call.workspace, execution, **call.body)


class Attach(Endpoint, path=EXECUTION + "/attach"):
    @route(live.WATCH, "Attach to an execution", query=AttachQuery, replies={101: None})
    @takes_websocket
    def get(self, call: Call, execution: str) -> HttpResponse:
        """It is a WebSocket with the output, and for whoever started it, the input and the size."""
        return attach(call.request, call.actor, call.workspace, execution, **call.query)


def attach(
    request: HttpRequest,
    actor: Actor,
    workspace: Workspace,
    name: str,
    after: int | None,
    tail: int,
) -> HttpResponse:
    websocket.require(request)
    execution = live.attach(actor, workspace, name)
    return Upgrade(Attachment(actor, execution, after, tail).serve)


class Recording(Endpoint, path=EXECUTION + "/recording"):
    @route(
        executions.OUTPUT,
        "Download a terminal's recording",
        replies={(200, _ASCIICAST): OpenApiTypes.BINARY},
        operation_id="exec_recording",
    )
    def get(self, call: Call, execution: str) -> HttpResponseBase:
        """It is the output with its timing, as asciicast v2. Keystrokes are not recorded."""
        return download_recording(executions.open_output(call.actor, call.workspace, execution))


def download_recording(execution: Execution) -> HttpResponseBase:
    lines = output.recording(live.require_terminal(execution))
    return streams.download(lines, f"{execution.name}.cast".encode(), _ASCIICAST)
