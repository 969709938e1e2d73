"""Makes the database itself refuse to change an event.

SQLite drops these triggers whenever a migration rebuilds the table: create them again then.
"""

from typing import Any

from django.db import migrations

_TRIGGERS = {
    "sqlite": [
        f"CREATE TRIGGER audit_event_no_{verb} BEFORE {verb} ON audit_event {condition} "
        "BEGIN SELECT RAISE(ABORT, 'Audit events are append-only.'); END"
        for verb, condition in {
            "update": "",
            "delete": "",
            # INSERT OR REPLACE deletes without firing the trigger above.
            "insert": "WHEN EXISTS (SELECT 1 FROM audit_event WHERE id = NEW.id) OR EXISTS "
            "(SELECT 1 FROM audit_event WHERE team_id = NEW.team_id AND seq = NEW.seq)",
        }.items()
    ],
    "postgresql": [
        "CREATE FUNCTION audit_event_refuse() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE integrity_constraint_violation "
        "USING MESSAGE = 'Audit events are append-only.'; END $$",
        "CREATE TRIGGER audit_event_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_event "
        "FOR EACH STATEMENT EXECUTE FUNCTION audit_event_refuse()",
    ],
}


def create_triggers(apps: Any, editor: Any) -> None:
    for statement in _TRIGGERS[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]
    operations = [migrations.RunPython(create_triggers)]
