"""A workspace's settings as options."""

import math
from argparse import SUPPRESS, Namespace
from typing import Any

from deskhand.commands.parsing import Parser, duration
from deskhand.errors import error
from deskhand.records import WorkspaceInfo


def add_expiry(parser: Parser) -> None:
    help = "delete it after this time, such as 12h or 7d; or `never`"
    parser.add_argument("--expires-in", type=_expiry, default=SUPPRESS, metavar="TIME", help=help)


def add_settings(parser: Parser) -> None:
    add, help = parser.add_argument, "separated by commas; or `all` (the default), or `none`"
    add("--backends", type=_backends, default=SUPPRESS, metavar="NAMES", help=help)
    parser.repeatable("--egress", "[BACKEND=]POLICY", "its network, by default `none`")
    parser.pairs("--env", "NAME=VALUE", "a variable for every command")
    parser.pairs("--label", "NAME=VALUE", "a label")
    parser.repeatable("--local-path", "PATH", "kept only on the container's disk")
    add("--skills", action="store_const", const=True, default=SUPPRESS, help="mount the guide")
    add("--no-skills", dest="skills", action="store_const", const=False, default=SUPPRESS)
    add_expiry(parser)


def add_removals(parser: Parser) -> None:
    parser.repeatable("--unset-egress", "BACKEND", "give it the default policy")
    parser.repeatable("--unset-env", "NAME", "remove a variable")
    parser.repeatable("--unset-label", "NAME", "remove a label")
    parser.repeatable("--unset-local-path", "PATH", "store it again")


def _expiry(text: str) -> int | None:
    return None if text == "never" else math.ceil(duration(text))


def _backends(text: str) -> list[str] | None:
    names = [name.strip() for name in text.split(",")]
    return None if names == ["all"] else [] if names == ["none"] else names


def settings_from(asked: Namespace, now: WorkspaceInfo | None = None) -> dict[str, Any]:
    """The API replaces a setting whole, so what was not mentioned is carried over from `now`."""
    given = vars(asked)
    settings = {name: given[name] for name in ("backends", "skills", "expires_in") if name in given}
    policies = (text.rpartition("=") for text in asked.egress or ())
    for field, option, added in (
        ("egress", "egress", {backend or "default": policy for backend, _, policy in policies}),
        ("env", "env", dict(asked.env)),
        ("labels", "label", dict(asked.label)),
        ("local_paths", "local_path", dict.fromkeys(asked.local_path or ())),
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
