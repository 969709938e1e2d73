from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from audit import verification
from operations import installation
from operations.management.base import ServerCommand
from workspaces.models import Team


class Command(ServerCommand):
    help = "Check every team's audit chain against its key and its last signed checkpoint."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_verb(parser, "verify")

    def handle(self, **_: Any) -> None:
        installation.require()
        names = dict(Team.objects.values_list("id", "name"))
        broken = 0
        for team_id in sorted(verification.teams() | names.keys()):
            report = verification.verify(team_id)
            if not report.events and team_id in names:
                report.add("The log is empty, though a team is made with an event.")
            signed = f"signed up to {report.checkpoint or 0}"
            verdict = "ok" if report.ok else "BROKEN"
            self.say(f"{names.get(team_id, team_id)}: {verdict} ({report.events} events, {signed})")
            for fault in report.faults:
                self.say(f"  {fault}")
            broken += not report.ok
        if broken:
            raise CommandError(f"The audit log of {broken} team(s) has been tampered with.")
