import json
from typing import Any

from django.db import migrations


def fill(apps: Any, schema_editor: Any) -> None:
    """The audit log knows whose fork each workspace is."""
    alias = schema_editor.connection.alias
    rows = apps.get_model("workspaces", "Workspace").objects.using(alias)
    events = apps.get_model("audit", "Event").objects.using(alias)
    forkings = events.filter(action="workspace.fork", outcome="allowed", revision=None)
    for parent, detail in list(forkings.values_list("workspace_id", "detail")):
        if (fork := json.loads(detail).get("fork_id")) and rows.filter(pk=parent).exists():
            rows.filter(pk=fork).update(parent=parent)


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial"), ("workspaces", "0013_parents")]
    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
