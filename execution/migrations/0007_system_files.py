import uuid

import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("execution", "0006_live"),
        ("workspaces", "0012_system_files"),
    ]

    operations = [
        migrations.CreateModel(
            name="Blob",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("key", models.CharField(max_length=100)),
                ("index", models.BinaryField()),
                ("size", models.PositiveBigIntegerField()),
                ("expires_at", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SystemFiles",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("backend", models.CharField(max_length=64)),
                ("image", models.CharField(blank=True, max_length=200)),
                ("layers", models.JSONField(default=list)),
                ("shared", models.PositiveSmallIntegerField(default=0)),
                ("size", models.PositiveBigIntegerField(default=0)),
                ("saves", models.PositiveIntegerField(default=0)),
                ("saved_at", models.DateTimeField(null=True)),
                ("unsaved", models.TextField(blank=True)),
                ("lost", models.TextField(blank=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="system_files",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("workspace", "backend"), name="one_stack_per_backend"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Template",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        max_length=64,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9][A-Za-z0-9._-]{0,63}\\Z",
                                "Use 1 to 64 letters, digits, dots, dashes or underscores, starting with a letter or digit.",
                            )
                        ],
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        help_text="The workspace that it was saved from.", max_length=64
                    ),
                ),
                ("size", models.PositiveBigIntegerField(default=0)),
                ("system_bytes", models.PositiveBigIntegerField(default=0)),
                ("backend", models.CharField(blank=True, max_length=64)),
                ("image", models.CharField(blank=True, max_length=200)),
                ("local_paths", models.JSONField(default=list)),
                ("left_out_json", models.TextField(default="[]")),
                ("log", models.TextField(blank=True)),
                ("created_by", models.TextField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "files",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="execution.blob",
                    ),
                ),
                (
                    "layer",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="execution.blob",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="templates",
                        to="workspaces.team",
                    ),
                ),
            ],
            options={
                "default_permissions": ("view", "delete"),
                "constraints": [
                    models.UniqueConstraint(fields=("team", "name"), name="one_template_per_name")
                ],
            },
        ),
    ]
