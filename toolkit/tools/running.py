"""The tool `exec`, and what it tells a model about a workspace's backends and network."""

import shlex
from bisect import bisect_right
from functools import partial
from itertools import accumulate
from typing import Any

from django.conf import settings
from rest_framework import serializers

from egress import loading
from egress.decision import ALL, ALLOW, DIRECT, NONE, Policy
from execution import backends
from execution.api.executions import SessionName, request_for
from execution.backends.base import Backend
from execution.models import Commit, Kind
from execution.requests import AUTO
from execution.services import executions
from primitives import paths
from toolkit.arguments import Arguments, refuse
from toolkit.definition import Context, Started, Waiting, tool
from toolkit.tools import reports, unread
from workspaces.access import Actor
from workspaces.api.parsing import ContainerPath, Environment, Text
from workspaces.models import Scope, Workspace

_RULES_CHARACTERS, _ALL_RULES_CHARACTERS = 450, 2000
_OPERATORS = frozenset(("|", "||", "&&", ";", ">", ">>", "<", "&", "2>&1"))
_SYSTEM_FILES = {
    True: " Installed packages and all other files are kept after that, without diff or undo.",
    False: " So do installed packages and all other files outside /workspace.",
}
_TERMINAL = {"cols": 200, "rows": 50}
_PLAIN_TERMINAL = {"TERM": "dumb", "PAGER": "cat"}


class Timed(Arguments):
    timeout_ms = serializers.IntegerField(
        min_value=1, default=None, help_text=f"Default: {settings.DEFAULT_TIMEOUT_MS}."
    )


class _Exec(Timed):
    command = Text(help_text="A bash script, of any number of lines.")
    backend = Text(default=AUTO)
    cwd = ContainerPath(default=None, help_text="Default: /workspace.")
    env = Environment(default=dict, help_text="Each is NAME=value.")
    stdin = Text(default="", allow_blank=True)
    commit = serializers.ChoiceField(
        Commit.values,
        default="always",
        help_text="When to keep its changes. never is a dry run, but it does not hold back what a "
        "running server writes on its behalf.",
    )
    background = serializers.BooleanField(
        default=False,
        help_text="For a server or a watcher: it goes on, and you get its first output.",
    )
    interactive = serializers.BooleanField(
        default=False, help_text="For a prompt, a REPL or a debugger: it goes on, and takes input."
    )
    session = SessionName(help_text="Any name. cd and export carry over within it.")

    def reshape(self, given: dict[str, Any]) -> None:
        words = given.get("command")
        if isinstance(words, list) and all(isinstance(word, str) for word in words):
            if not _OPERATORS.isdisjoint(words) or any(" " in word for word in words[:1]):
                refuse("command", "Give one string. A list would be a program and its arguments.")
            given["command"] = shlex.join(words)


def _network(policy: Policy, room: int) -> str:
    if policy.mode == DIRECT:
        return "unrestricted, from a container"
    if policy.mode == ALL or policy.report_only:
        return "public hosts, through a proxy"
    allowed = [str(rule).removeprefix("allow ") for rule in policy.rules if rule.action == ALLOW]
    if policy.mode == NONE or not allowed:
        return "none, so nothing can be downloaded or installed"
    count = bisect_right(list(accumulate(len(one) + 2 for one in allowed)), room - 30)
    rest = [f"{len(allowed) - count} more"] * (len(allowed) > count)
    return f"only {'; '.join(allowed[:count] + rest)}"


def _usable(workspace: Workspace) -> dict[str, Backend]:
    offered = backends.offered(workspace).items()
    return {name: one for name, one in offered if not one.why_unavailable(may_be_stale=True)}


def _networks(workspace: Workspace, room: int) -> str:
    policies = {name: loading.in_force(workspace, name) for name in _usable(workspace)}
    count = len({_network(policy, _ALL_RULES_CHARACTERS) for policy in policies.values()})
    networks = {name: _network(policy, room // count) for name, policy in policies.items()}
    rows = []
    for network in dict.fromkeys(networks.values()):
        names = ", ".join(name for name in networks if networks[name] == network)
        rows.append(f"Network{f' of {names}' * (count > 1)}: {network}.")
    return "\n".join(rows)


def about_workspace(actor: Actor, workspace: Workspace, room: int = _RULES_CHARACTERS) -> str:
    """It is brief, since some APIs refuse a description of over 1,024 characters."""
    networks = _networks(workspace, room)
    if len(networks) > room + 60:
        networks = "Network: it differs by backend, as the argument `backend` says."
    rows = [networks, "You cannot change that: tell the person which host you need."]
    if not actor.has(Scope.WRITE):
        rows.append("You may not write here, so changes to files are not kept.")
    return "\n".join(rows)


def _about_arguments(_: Actor, workspace: Workspace) -> dict[str, str]:
    usable = _usable(workspace)
    kinds = {backend.kind for backend in usable.values()}
    rows = ["Backends here:"]
    if {Kind.SHELL, Kind.CONTAINER} <= kinds:
        rows.insert(0, "Leave it out: auto gives real bash's answer.")
    elif kinds == {Kind.JAVASCRIPT}:
        rows.insert(0, "Name the backend: none here runs bash.")
    for name, backend in usable.items():
        access = " It is read-only." if backend.config.is_read_only else ""
        lasting = _SYSTEM_FILES[workspace.keep_system] * (backend.kind == Kind.CONTAINER)
        rows.append(f"- {name}: {backend.summary}{lasting}{access}")
    rows.append(_networks(workspace, _ALL_RULES_CHARACTERS))
    return {"backend": "\n".join(rows)}


@tool(
    executions.START,
    _Exec,
    returns="{ id: string; status: string; exit_code: number | null "
    "/* A failure does not throw. */; stdout: string; stderr: string; truncated: boolean "
    "/* Their middle is left out. */; revision: number | null; value?: unknown; "
    "error?: { code: string; message: string }; denied?: { host: string; message: string }[]; "
    "conflicts?: { path: string }[]; jobs?: { pid: number }[] } "
    "| { id: string; status: string; output: string } /* With background or interactive. */",
    about_text="Of long output you get the start and the end, and how to read the rest.",
    about_workspace=about_workspace,
    about_arguments=_about_arguments,
)
def exec(context: Context, command: str, cwd: bytes | None, **fields: Any) -> Started | Waiting:
    """Run a command on the files in /workspace, and wait for it. Those files persist; variables
    and the working directory do so only in a session. Its changes are one revision, for diff and
    undo."""
    if cwd is not None:
        fields["cwd"] = paths.absolute(cwd)
    if fields["interactive"]:  # Many programs prompt only on a terminal.
        fields |= {"tty": _TERMINAL, "env": _PLAIN_TERMINAL | fields["env"]}
        fields["background"] |= context.actor.has(Scope.WRITE) and fields["commit"] == Commit.ALWAYS
    execution = executions.start(context.actor, context.workspace, request_for(command, **fields))
    if execution.background or execution.interactive:
        return unread.when_quiet(context, execution)
    return Started(execution, partial(reports.outcome, context))
