import json
import os
import subprocess
import sys

import pytest

from primitives.errors import DeskhandError
from tests.harness import postgresql
from tests.parts import need
from workspaces.access import Actor
from workspaces.api.workspaces import render_workspace
from workspaces.models import Workspace
from workspaces.services import forks, teams, workspaces

UPGRADE = """
import django, json, os
django.setup()
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from operations import installation
from workspaces.models import Workspace

old = MigrationExecutor(connection).migrate([("workspaces", "0007_team_limits")]).apps
team = old.get_model("workspaces.Team").objects.create()
rows = old.get_model("workspaces.Workspace")
for number in range(60):
    rows.objects.create(team=team, name=f"w{number}", env={"A": "hush-hush-earlier"})
    rows.objects.filter(name=f"w{number}").update(env={"A": f"hush-hush-é{number}" * number})
rows.objects.filter(name="w1").update(deleted_at="2026-01-01T00:00Z")
connection.cursor().execute("ANALYZE")
installation.migrate()
print(json.dumps({one.name: one.env for one in Workspace.objects.all()}), flush=True)
os._exit(0)  # Closing the database would tidy its files.
"""


@pytest.fixture
def actor(db):
    return Actor("test", teams.default().id)


def upgrade(folder, **settings):
    settings |= {"DESKHAND_DATA_DIR": str(folder), "DJANGO_SETTINGS_MODULE": "config.settings"}
    others = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    printed = subprocess.check_output([sys.executable, "-c", UPGRADE], env=others | settings)
    assert json.loads(printed) == {f"w{n}": {"A": f"hush-hush-é{n}" * n} for n in range(60)}


def files_with_plain_text(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert any(b"sealed_env" in path.read_bytes() for path in files)
    return [path.name for path in files if b"hush-hush" in path.read_bytes()]


def test_an_upgrade_keeps_every_value_and_leaves_no_plain_text(tmp_path):
    upgrade(tmp_path)

    assert files_with_plain_text(tmp_path) == []


@pytest.mark.thorough
def test_an_upgrade_leaves_no_plain_text_in_postgresqls_tables(tmp_path):
    need(postgresql.why_no_postgresql())
    with postgresql.postgresql_server() as server:
        upgrade(tmp_path, DATABASE_URL=(url := server.url()))
        postgresql.query(url, "CHECKPOINT")

        assert files_with_plain_text(next(server.folder.rglob("base"))) == []


def test_values_are_sealed_to_their_workspace_and_name(actor):
    made = workspaces.create(actor, name="w", env={"A": "hush"})
    workspaces.update(actor, made, env={"A": "hush", "B": "hush too", "EMPTY": ""})
    fork = forks.fork(actor, made, "f")

    assert "hush" not in str(list(Workspace.objects.values()))
    assert Workspace.objects.get(name="f").env == {"A": "hush", "B": "hush too", "EMPTY": ""}
    fork.sealed_env = {"A": made.sealed_env["A"], "B": fork.sealed_env["A"]}
    assert fork.readable_env == {}


def test_under_another_key_it_is_refused_by_name_and_not_lost(actor, settings):
    made, right = workspaces.create(actor, name="w", env={"A": "1"}), settings.SECRETS_KEY
    settings.SECRETS_KEY = "another"
    workspaces.update(actor, made, merge=True, env={"B": "2"})

    assert render_workspace(actor, made)["env"] == {"A": None, "B": "2"}
    with pytest.raises(DeskhandError, match=r"has A sealed .* DESKHAND_SECRETS_KEY"):
        forks.fork(actor, made, "f")
    settings.SECRETS_KEY = right
    assert made.readable_env == {"A": "1"}
    assert workspaces.update(actor, made, env={"C": "3"}).env == {"C": "3"}
