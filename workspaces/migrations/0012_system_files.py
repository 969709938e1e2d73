from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0011_sizes"),
    ]

    operations = [
        migrations.AddField(
            model_name="workspace",
            name="keep_system",
            field=models.BooleanField(
                db_default=False,
                default=True,
                help_text="Installed packages, dotfiles and local paths outlast the container.",
            ),
        ),
        migrations.AddField(
            model_name="workspace",
            name="system_bytes",
            field=models.PositiveBigIntegerField(db_default=0, default=0, editable=False),
        ),
        migrations.AddField(
            model_name="workspace",
            name="template",
            field=models.CharField(
                blank=True, db_default="", default="", editable=False, max_length=64
            ),
        ),
        migrations.AlterField(
            model_name="team",
            name="max_storage_bytes",
            field=models.PositiveBigIntegerField(
                blank=True,
                help_text="All that its workspaces and templates hold. Empty: as the server's settings say.",
                null=True,
            ),
        ),
    ]
