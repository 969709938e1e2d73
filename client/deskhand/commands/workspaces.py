"""workspace list, create, show, set, stop and delete; and fork."""

import math
from argparse import SUPPRESS, BooleanOptionalAction, Namespace
from typing import Any

from deskhand.commands.connecting import connect, opened
from deskhand.commands.parsing import Parser, duration
from deskhand.commands.printing import (
    local_time,
    say,
    say_json,
    say_list,
    say_result,
    size_in_words,
)
from deskhand.errors import error
from deskhand.records import WorkspaceInfo


def list_all(arguments: list[str]) -> None:
    examples = "", "--label team=docs --json"
    parser = Parser("workspace list", "List the workspaces.", *examples, workspace=False)
    parser.pairs("--label", "NAME=VALUE", "only those that have it")
    args = parser.read(arguments)
    with connect() as client:
        found = (one for one in client.workspaces.list() if one.labels.items() >= set(args.label))
        say_list(found, _row, "NAME REVISION ENTRIES SIZE EXPIRES LABELS", as_json=args.json)


def _row(info: WorkspaceInfo) -> list[object]:
    figures = [info.revision, info.entries, _size(info.size)]
    return [info.name, *figures, info.expires_at, _pairs(info.labels)]


def _size(size: int | None) -> str:
    return "unknown" if size is None else size_in_words(size)


def _pairs(mapping: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in mapping.items())


def create(arguments: list[str]) -> None:
    parser = Parser(
        "workspace create",
        "Make a workspace. It has no network unless --egress names a policy.",
        "project",
        "build --egress all --local-path node_modules --env CI=1 --expires-in 7d",
    )
    parser.add_argument("--template", metavar="NAME", help="start with its files and packages")
    _add_settings(parser)
    args = parser.read(arguments)
    with connect() as client:
        made = client.workspaces.create(args.workspace, **settings_from(args))
        say_result(args.json, args.json and made.info().json, f"Made the workspace {made.name}.")


def show(arguments: list[str]) -> None:
    description = "Show a workspace. The values of its variables are shown only with --json."
    args = Parser("workspace show", description, "project").read(arguments)
    with opened(args.workspace) as workspace:
        _show(workspace.info(), args.json)


def _show(info: WorkspaceInfo, as_json: bool) -> None:
    if as_json:
        say_json(info.json)
        return
    for name, value in {
        "name": info.name,
        "id": info.id,
        "revision": info.revision,
        "entries": info.entries,
        "size": f"{_size(info.size)} ({_size(info.stored_bytes)} stored, with history)",
        "backends": ", ".join(info.backends),
        "egress": _pairs(info.egress),
        "env": ", ".join(info.env),
        "labels": _pairs(info.labels),
        "local paths": ", ".join(info.local_paths),
        "fork of": info.parent,
        "template": info.template,
        "system files": f"{_size(info.system_bytes)} kept" if info.keep_system else "not kept",
        "skills": "yes" if info.skills else "no",
        "created": local_time(info.created_at),
        "expires": local_time(info.expires_at) if info.expires_at else "never",
    }.items():
        say(f"{name:<13}{'-' if value in (None, '') else value}")


def configure(arguments: list[str]) -> None:
    parser = Parser(
        "workspace set",
        "Change a workspace's settings. What is not mentioned stays.",
        "project --egress container=all --label stage=review",
        "project --unset-env CI --expires-in never",
    )
    _add_settings(parser)
    parser.repeatable("--unset-egress", "BACKEND", "give it the default policy")
    parser.repeatable("--unset-env", "NAME", "remove a variable")
    parser.repeatable("--unset-label", "NAME", "remove a label")
    parser.repeatable("--unset-local-path", "PATH", "store it again")
    args = parser.read(arguments)
    with opened(args.workspace) as workspace:
        if not (settings := settings_from(args, workspace.info())):
            parser.error("give a setting to change")
        _show(workspace.update(**settings), args.json)


def delete(arguments: list[str]) -> None:
    description = "Delete a workspace. For a time, by default 7 days, an admin can bring it back."
    args = Parser("workspace delete", description, "project").read(arguments)
    with opened(args.workspace) as workspace:
        workspace.delete()
    say_result(args.json, {"deleted": workspace.name}, f"Deleted the workspace {workspace.name}.")


def stop(arguments: list[str]) -> None:
    description = "Stop a workspace's container. Its processes end, and its system files are kept."
    parser = Parser("workspace stop", description, "project", "project --reset")
    parser.add_argument("--backend", help="default: container")
    parser.flag("--reset", "discard its system files, back to the template or the image")
    args = parser.read(arguments)
    with opened(args.workspace) as workspace:
        container = workspace.container
        (container.reset if args.reset else container.stop)(args.backend)
        sentence = f"{'Reset' if args.reset else 'Stopped'} the container of {workspace.name}."
        say_result(args.json, args.json and container.state(args.backend).json, sentence)


def fork(arguments: list[str]) -> None:
    parser = Parser(
        "fork",
        "Copy a workspace's files and settings, without its history, to a new workspace.",
        "project experiment",
        "project retry --snapshot before-agent --expires-in 1d",
    )
    parser.add_argument("name", metavar="NAME", help="of the new workspace")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--revision", dest="state", type=int, metavar="N", help="default: newest")
    start.add_argument("--snapshot", dest="state", metavar="NAME")
    _add_expiry(parser)
    args = parser.read(arguments)
    with opened(args.workspace) as workspace:
        made = workspace.fork(args.name, args.state, expires_in=vars(args).get("expires_in"))
        sentence = f"Forked {workspace.name} as {made.name}."
        say_result(args.json, args.json and made.info().json, sentence)


def _add_expiry(parser: Parser) -> None:
    help = "delete it after this time, such as 12h or 7d; or `never`"
    parser.add_argument("--expires-in", type=_expiry, default=SUPPRESS, metavar="TIME", help=help)


def _add_settings(parser: Parser) -> None:
    add, help = parser.add_argument, "separated by commas; or `all` (the default), or `none`"
    add("--backends", type=_backends, default=SUPPRESS, metavar="NAMES", help=help)
    add_build_settings(parser)
    parser.pairs("--label", "NAME=VALUE", "a label")
    help = "whether installed packages outlast the container; by default they do"
    add("--keep-system", action=BooleanOptionalAction, default=SUPPRESS, help=help)
    add("--skills", action="store_const", const=True, default=SUPPRESS, help="mount the guide")
    add("--no-skills", dest="skills", action="store_const", const=False, default=SUPPRESS)
    _add_expiry(parser)


def add_build_settings(parser: Parser) -> None:
    """Adds the settings that the workspace of a template's build has too."""
    parser.repeatable("--egress", "[BACKEND=]POLICY", "its network, by default `none`")
    parser.pairs("--env", "NAME=VALUE", "a variable for every command")
    parser.repeatable("--local-path", "PATH", "kept with the system files, without history")


def _expiry(text: str) -> int | None:
    return None if text == "never" else math.ceil(duration(text))


def _backends(text: str) -> list[str] | None:
    names = [name.strip() for name in text.split(",")]
    return None if names == ["all"] else [] if names == ["none"] else names


def settings_from(args: Namespace, now: WorkspaceInfo | None = None) -> dict[str, Any]:
    """The API replaces a setting whole, so what was not mentioned is carried over from `now`."""
    given = vars(args)
    plain = "backends", "skills", "keep_system", "expires_in"
    settings = {name: given[name] for name in plain if name in given}
    settings |= {"template": args.template} if given.get("template") else {}
    policies = (text.rpartition("=") for text in args.egress or ())
    for field, option, added in (
        ("egress", "egress", {backend or "default": policy for backend, _, policy in policies}),
        ("env", "env", dict(args.env)),
        ("labels", "label", dict(given.get("label", ()))),
        ("local_paths", "local_path", dict.fromkeys(args.local_path or ())),
    ):
        old = now.json[field] if now else {}
        removed = given.get(f"unset_{option}") or ()
        if unknown := [name for name in removed if name not in old]:
            raise error("ENOENT", f"{unknown[0]} is not in the workspace's {field}.")
        if added or removed:
            new = (dict.fromkeys(old) if isinstance(old, list) else old) | added
            new = {name: value for name, value in new.items() if name not in removed}
            settings[field] = list(new) if field == "local_paths" else new
    return settings
