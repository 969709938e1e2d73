"""The routes that start, follow and kill executions."""

import base64
import math
import re
import signal
from typing import Any

from django.conf import settings
from django.core.validators import RegexValidator
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

from deskhand import records
from execution import output
from execution.api import following
from execution.api.replies import Result, render_execution, render_listed
from execution.backends.base import checked_source
from execution.models import Commit, Execution
from execution.requests import AUTO, Request
from execution.services import containers, executions
from primitives.errors import DeskhandError
from primitives.output import STREAMS
from workspaces.api import streams
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.parsing import (
    Bytes,
    ContainerPath,
    Environment,
    Query,
    StrictFields,
    Text,
    WorkspacePath,
)
from workspaces.api.workspaces import known_backend

ID = r"[A-Za-z0-9_-][A-Za-z0-9._:-]{0,127}"
EXECUTION = W + f"/executions/(?P<execution>{ID})"
_SIGNALS = (signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
KILL_WAIT_SECONDS = 5

_validate_id = RegexValidator(
    rf"\A{ID}\Z", "Use 1 to 128 letters, digits and -_.: and do not start with a dot or a colon."
)


class Size(StrictFields):
    cols = serializers.IntegerField(min_value=1, max_value=1000)
    rows = serializers.IntegerField(min_value=1, max_value=1000)


class SessionName(Text):
    def __init__(self, **options: Any) -> None:
        rule = RegexValidator(
            r"\A[\w.:-]{1,64}\Z", "Use 1 to 64 letters, digits and -_.:", flags=re.A
        )
        super().__init__(default=None, allow_null=True, validators=[rule], **options)


def decoded(data: bytes, encoding: str, field: str) -> bytes:
    try:
        is_text = encoding != "base64"
        return data if is_text else base64.b64decode(b"".join(data.split()), validate=True)
    except ValueError:
        raise serializers.ValidationError({field: "Not valid base64."}) from None


class Exec(StrictFields):
    source = Text(allow_blank=True, help_text="A bash script, or an ES module.")  # type: ignore[assignment]
    backend = Text(default=AUTO)
    cwd = ContainerPath(default=None, help_text="Default: the session's, or /workspace.")
    env = Environment(default=dict, help_text="Added to the workspace's own.")
    stdin = Bytes(default=b"", allow_null=True, help_text="In the chosen encoding.")
    input = serializers.JSONField(default=None, allow_null=True, help_text="JavaScript only.")
    timeout_ms = serializers.IntegerField(min_value=1, default=None, allow_null=True)
    id = Text(default=None, allow_null=True, validators=[_validate_id])
    wait = serializers.BooleanField(default=True)
    wait_ms = serializers.IntegerField(min_value=0, max_value=2**53, default=None, allow_null=True)
    encoding = serializers.ChoiceField(("utf8", "base64"), default="utf8")
    commit = serializers.ChoiceField(
        Commit.values, default="always", help_text="What is not committed is held back."
    )
    background = serializers.BooleanField(default=False, help_text="For a server or a watcher.")
    interactive = serializers.BooleanField(default=False, help_text="stdin stays open.")
    tty = Size(default=None, allow_null=True, help_text="It runs on a terminal of this size.")
    session = SessionName(help_text="The directory and exported variables carry over.")
    kernel = serializers.ChoiceField(
        ("python",), default=None, allow_null=True, help_text="`source` is a cell."
    )

    def validate_source(self, source: str) -> str:
        return checked_source(source, "source")

    def validate_backend(self, name: str) -> str:
        return name if name == AUTO else known_backend(name)

    def validate_timeout_ms(self, value: int | None) -> int | None:
        if value and value > settings.MAX_TIMEOUT_MS:
            limit = f"{settings.MAX_TIMEOUT_MS} (DESKHAND_MAX_TIMEOUT_MS)"
            raise serializers.ValidationError(f"May be at most {limit}.")
        return value

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        fields["stdin"] = decoded(fields["stdin"] or b"", fields["encoding"], "stdin")
        for name in ("background", "interactive", "tty", "stdin") if fields["kernel"] else ():
            if fields[name]:
                raise serializers.ValidationError({name: "A kernel's cell cannot have this."})
        if (fields["kernel"] or fields["background"]) and fields["commit"] != Commit.ALWAYS:
            what = "A kernel" if fields["kernel"] else "A background execution"
            why = f"{what} goes on running, so its changes cannot be held back. Use undo."
            raise serializers.ValidationError({"commit": why})
        return fields


def request_for(source: str, **fields: Any) -> Request:
    """Takes the fields of `POST W/exec` from another caller, and applies the same checks."""
    asked = Exec(data={"source": source, **fields}).valid_data()
    del asked["wait"], asked["wait_ms"]
    return Request(**asked)


class GitFields(StrictFields):
    argv = serializers.ListField(child=Text(allow_blank=True), help_text="What follows `git`.")
    cwd = WorkspacePath(default=b"")
    env = Environment(default=dict, help_text="Such as GIT_AUTHOR_NAME.")
    stdin = Bytes(default=b"")
    commit = serializers.ChoiceField(Commit.values, default="always")


class Kill(StrictFields):
    signal = serializers.CharField(default="SIGTERM", help_text="SIGKILL follows after a second.")
    jobs = serializers.BooleanField(
        default=False, help_text="If it has ended, kill the jobs that it left."
    )

    def validate_signal(self, name: str) -> Any:
        for known in _SIGNALS:
            if name.upper() in (known.name, known.name[3:], str(known.value)):
                return known
        raise serializers.ValidationError(f"Use one of {', '.join(s.name for s in _SIGNALS)}.")


class OutputQuery(Query):
    stream = serializers.ChoiceField(list(STREAMS.values()), default="stdout")
    tail = serializers.IntegerField(min_value=0, default=None, help_text="Only the last bytes.")


class EventsQuery(Query):
    jobs = serializers.BooleanField(default=False, help_text="Go on while its jobs can write.")


class Start(Endpoint, path=W + "/exec"):
    @route(
        executions.START,
        "Run a command",
        body=Exec,
        replies={200: Result, 202: Result},
    )
    def post(self, call: Call) -> HttpResponse:
        """202 means that the command is still running. Without `write`, nothing is committed."""
        wait, wait_ms = call.body.pop("wait"), call.body.pop("wait_ms")
        execution = executions.start(call.actor, call.workspace, Request(**call.body))
        if not wait or call.body["background"]:
            return following.reply(execution)
        seconds = math.inf if wait_ms is None else wait_ms / 1000
        return following.reply_when_final(execution, seconds)


class Git(Endpoint, path=W + "/git"):
    @route(executions.RUN_GIT, "Run git", body=GitFields, replies={200: Result})
    def post(self, call: Call) -> HttpResponse:
        """The reply is an execution's, with `exit_code`, `stdout` and `stderr`."""
        execution = executions.run_git(call.actor, call.workspace, **call.body)
        return following.reply_when_final(execution)


class Executions(Endpoint, path=W + "/executions"):
    @route(executions.LIST, "List executions, newest first", lists=records.Summary)
    def get(self, call: Call) -> Json:
        rows = executions.list_executions(call.actor, call.workspace)
        return call.page_of_rows(rows, "-id", render_listed)


class OneExecution(Endpoint, path=EXECUTION):
    @route(executions.READ, "Show an execution", replies={200: Result})
    def get(self, call: Call, execution: str) -> Json:
        found = executions.read(call.actor, call.workspace, execution)
        return render_execution(found) | {"source": found.source}

    @route(executions.DROP, "Delete an execution's output")
    def delete(self, call: Call, execution: str) -> None:
        executions.drop_output(call.actor, call.workspace, execution)


class Events(Endpoint, path=EXECUTION + "/events"):
    @route(
        executions.OUTPUT,
        "Follow an execution",
        query=EventsQuery,
        replies={(200, "text/event-stream"): OpenApiTypes.OBJECT},
        parameters=[OpenApiParameter("Last-Event-ID", int, "header")],
        operation_id="exec_events",
    )
    def get(self, call: Call, execution: str) -> HttpResponseBase:
        """It sends server-sent events: `stdout` and `stderr` from the start, then `exit`."""
        last = call.request.headers.get("Last-Event-ID") or "0"
        if not (last.isascii() and last.isdigit() and len(last) < 20):
            raise DeskhandError("EINVAL", "Last-Event-ID must be the id of an event.")
        found = executions.open_output(call.actor, call.workspace, execution)
        return following.event_stream(following.events(found, int(last), call.query["jobs"]))


class Output(Endpoint, path=EXECUTION + "/output"):
    @route(
        executions.OUTPUT,
        "Download all that was kept of one stream",
        query=OutputQuery,
        replies={(200, "application/octet-stream"): OpenApiTypes.BINARY},
    )
    def get(self, call: Call, execution: str) -> HttpResponseBase:
        found = executions.open_output(call.actor, call.workspace, execution)
        return download_output(found, call.query["stream"], call.query["tail"])


def download_output(execution: Execution, name: str, tail: int | None = None) -> HttpResponseBase:
    return streams.download(output.read_stream(execution.output_path, name, tail), name.encode())


class KillExecution(Endpoint, path=EXECUTION + "/kill"):
    @route(
        executions.KILL,
        "Kill an execution and all that it started",
        body=Kill,
        replies={200: Result, 202: Result},
    )
    def post(self, call: Call, execution: str) -> HttpResponse:
        """Answers when it has ended, or with 202 after five seconds."""
        kill = containers.kill_with_jobs if call.body["jobs"] else executions.kill
        found = kill(call.actor, call.workspace, execution, call.body["signal"])
        return following.reply_when_final(found, KILL_WAIT_SECONDS)
