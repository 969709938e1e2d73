import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0012_system_files"),
    ]

    operations = [
        migrations.AddField(
            model_name="workspace",
            name="parent",
            field=models.ForeignKey(
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="forks",
                to="workspaces.workspace",
            ),
        ),
    ]
