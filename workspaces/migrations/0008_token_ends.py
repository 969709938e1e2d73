from typing import Any

from django.db import migrations, models


def spare_earlier_revocations(apps: Any, schema_editor: Any) -> None:
    """They left alive the artifact tokens that the token had made."""
    tokens = apps.get_model("workspaces", "Token").objects.using(schema_editor.connection.alias)
    tokens.filter(revoked_at__isnull=False).update(keeps_running=True)


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0007_team_limits"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="keeps_running",
            field=models.BooleanField(default=False, db_default=False, editable=False),
        ),
        migrations.AlterField(
            model_name="token",
            name="expires_at",
            field=models.DateTimeField(blank=True, db_index=True, null=True),
        ),
        migrations.AlterField(
            model_name="token",
            name="revoked_at",
            field=models.DateTimeField(db_index=True, editable=False, null=True),
        ),
        migrations.RunPython(spare_earlier_revocations),
    ]
