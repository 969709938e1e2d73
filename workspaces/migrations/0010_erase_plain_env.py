from typing import Any

from django.db import migrations

from workspaces.control import erase_deleted


def erase(apps: Any, schema_editor: Any) -> None:
    """Both databases keep old rows in their files until those are rewritten."""
    connection, model = schema_editor.connection, apps.get_model("workspaces", "Workspace")
    if not model.objects.using(connection.alias).exists():
        return
    with connection.cursor() as cursor:
        is_sqlite = connection.vendor == "sqlite"
        cursor.execute("VACUUM" if is_sqlite else f'VACUUM FULL "{model._meta.db_table}"')
    erase_deleted()


class Migration(migrations.Migration):
    atomic = False  # VACUUM cannot run in a transaction.

    dependencies = [
        ("workspaces", "0009_sealed_env"),
    ]

    operations = [migrations.RunPython(erase)]
