from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import CommandError

from operations import installation
from operations.management.base import ServerCommand, local_actor_name
from workspaces.access import Actor, find_workspace
from workspaces.api.parsing import checked
from workspaces.api.tokens import NewToken
from workspaces.models import DEFAULT_TEAM, Scope, default_scopes, validate_name
from workspaces.services import teams, tokens


class Command(ServerCommand):
    help = "Make a token and print it. Works whether or not the server is running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        create = self.add_verb(parser, "create")
        create.add_argument("--name", required=True)
        create.add_argument("--team", default=DEFAULT_TEAM, help="made if it does not exist")
        create.add_argument(
            "--scopes",
            default=",".join(default_scopes()),
            help=f"any of {','.join(Scope.values)} (default: %(default)s)",
        )
        create.add_argument("--workspace", help="limit the token to this workspace")
        create.add_argument(
            "--policies", help="egress policies that it may assign, such as npm,pypi"
        )
        create.add_argument("--expires-in", type=int, metavar="SECONDS")

    def handle(self, team: str, scopes: str, workspace: str | None, **options: Any) -> None:
        given = {
            name: options[name] for name in ("name", "expires_in") if options[name] is not None
        }
        if options["policies"] is not None:
            given["policies"] = options["policies"].replace(",", " ").split()
        fields = checked(NewToken, given, scopes=scopes.lower().replace(",", " ").split())
        try:
            validate_name(team)
        except ValidationError as error:
            raise CommandError(f"team: {error.message}") from error
        installation.migrate()
        actor = Actor(local_actor_name(), teams.ensure(team, local_actor_name()).id)
        limit = None if workspace is None else find_workspace(actor, tokens.CREATE, workspace)
        self.say(tokens.create(actor, workspace=limit, **fields)[1])
