"""workspace list, create, show, set and delete; and fork."""

from deskhand.commands.connecting import connect, opened
from deskhand.commands.parsing import Parser
from deskhand.commands.printing import (
    local_time,
    say,
    say_either,
    say_json,
    say_list,
    size_in_words,
)
from deskhand.commands.settings import add_expiry, add_removals, add_settings, settings_from
from deskhand.records import WorkspaceInfo


def list_all(arguments: list[str]) -> None:
    examples = "", "--label team=docs --json"
    parser = Parser("workspace list", "List the workspaces.", *examples, workspace=False)
    parser.pairs("--label", "NAME=VALUE", "only those that have it")
    asked = parser.read(arguments)
    with connect() as client:
        found = (one for one in client.workspaces.list() if one.labels.items() >= set(asked.label))
        say_list(found, _row, "NAME REVISION ENTRIES SIZE EXPIRES LABELS", as_json=asked.json)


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
    add_settings(parser)
    asked = parser.read(arguments)
    with connect() as client:
        made = client.workspaces.create(asked.workspace, **settings_from(asked))
        say_either(asked.json, asked.json and made.info().json, f"Made the workspace {made.name}.")


def show(arguments: list[str]) -> None:
    description = "Show a workspace. The values of its variables are shown only with --json."
    asked = Parser("workspace show", description, "project").read(arguments)
    with opened(asked.workspace) as workspace:
        _show(workspace.info(), asked.json)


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
    add_settings(parser)
    add_removals(parser)
    asked = parser.read(arguments)
    with opened(asked.workspace) as workspace:
        if not (settings := settings_from(asked, workspace.info())):
            parser.error("give a setting to change")
        _show(workspace.update(**settings), asked.json)


def delete(arguments: list[str]) -> None:
    description = "Delete a workspace. For a time, by default 7 days, an admin can bring it back."
    asked = Parser("workspace delete", description, "project").read(arguments)
    with opened(asked.workspace) as workspace:
        workspace.delete()
    say_either(asked.json, {"deleted": workspace.name}, f"Deleted the workspace {workspace.name}.")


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
    add_expiry(parser)
    asked = parser.read(arguments)
    with opened(asked.workspace) as workspace:
        made = workspace.fork(asked.name, asked.state, expires_in=vars(asked).get("expires_in"))
        sentence = f"Forked {workspace.name} as {made.name}."
        say_either(asked.json, asked.json and made.info().json, sentence)
