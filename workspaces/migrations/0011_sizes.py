from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import migrations

from primitives.errors import DeskhandError
from workspaces.store import Store


def fill(apps: Any, schema_editor: Any) -> None:
    """Rows from before `size` existed have 0 there. A replica knows it, and so does a store."""
    alias = schema_editor.connection.alias
    rows = apps.get_model("workspaces", "Workspace").objects.using(alias)
    replicas = apps.get_model("cluster", "Replica").objects.using(alias)
    figures = dict(replicas.filter(workspace__size=0).values_list("pk", "figures"))
    for pk in list(rows.filter(size=0).values_list("pk", flat=True)):
        size = figures.get(pk, {}).get("size", 0)
        path = Path(settings.DATA_DIR, "workspaces", pk.hex, "store.sqlite3")
        if not size and path.exists():
            with suppress(DeskhandError), closing(Store(path)) as store:
                size = store.head().size
        rows.filter(pk=pk).update(size=size)


class Migration(migrations.Migration):
    dependencies = [
        ("cluster", "0001_homes"),
        ("workspaces", "0010_erase_plain_env"),
    ]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
