from typing import Any

from django.db import migrations, models

from workspaces import sealing


def seal(apps: Any, schema_editor: Any) -> None:
    rows = apps.get_model("workspaces", "Workspace").objects.using(schema_editor.connection.alias)
    for pk in list(rows.exclude(env={}).values_list("pk", flat=True)):
        sealed = {
            name: sealing.seal(sealing.variable_label(pk, name), value)
            for name, value in rows.values_list("env", flat=True).get(pk=pk).items()
        }
        rows.filter(pk=pk).update(sealed_env=sealed)


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0008_token_ends"),
    ]

    # A new column, since PostgreSQL keeps samples of the old one's values in its statistics.
    operations = [
        migrations.AddField(
            model_name="workspace",
            name="sealed_env",
            field=models.JSONField(default=dict, editable=False),
        ),
        migrations.RunPython(seal),
        migrations.RemoveField(model_name="workspace", name="env"),
    ]
