"""Copying the control database from SQLite to PostgreSQL, in one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from django.apps import apps
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import DatabaseError, connection, connections, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model

from audit.models import Event
from primitives.errors import DeskhandError

SOURCE = "single machine"
_BATCH = 100  # An execution's source may have a MiB.


@contextmanager
def opened(path: Path) -> Iterator[None]:
    """Opens the file as `SOURCE` and takes its write lock, so no other command changes it."""
    options = {"transaction_mode": "IMMEDIATE", "timeout": 30}
    given = {"ENGINE": "django.db.backends.sqlite3", "NAME": path, "OPTIONS": options}
    connections.settings[SOURCE] = connections.configure_settings({"default": given})["default"]
    try:
        with transaction.atomic(SOURCE):
            yield
    finally:
        connections[SOURCE].close()


def require_this_release() -> None:
    loader = MigrationExecutor(connections[SOURCE]).loader
    if loader.applied_migrations.keys() != loader.graph.nodes.keys():
        raise DeskhandError(
            "EINVAL",
            "The SQLite database is another release's. Upgrade first: start and stop the newer "
            "release once with the single machine's settings, and then move with that release.",
        )


def is_copied() -> bool:
    """Compares only the newest event, since its hash is unique and the copy is all or nothing."""
    newest = Event.objects.using(SOURCE).order_by("id").last()
    if newest is None or Event._meta.db_table not in connection.introspection.table_names():
        return False
    return Event.objects.filter(pk=newest.pk, hash=newest.hash).exists()


def require_empty() -> None:
    if connection.introspection.table_names():
        raise DeskhandError(
            "EEXIST",
            f"The database {connection.settings_dict['NAME']} is not empty. Name an empty one in "
            "DATABASE_URL. If the server already uses it, take the unused control.sqlite3 out of "
            "the data folder.",
        )


def copy() -> int:
    """Returns the number of rows."""
    models = [one for one in apps.get_models(include_auto_created=True) if not one._meta.proxy]
    with transaction.atomic():
        call_command("migrate", verbosity=0, interactive=False)
        # Migrating has numbered content types and permissions anew, but rows use the old numbers.
        ContentType.objects.all().delete()
        ContentType.objects.clear_cache()
        # The order is free, as keys are checked at the commit.
        rows = sum(map(_copy_table, models))
        _continue_sequences(models)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    return rows


def _copy_table(model: type[Model]) -> int:
    names = [field.attname for field in model._meta.concrete_fields]
    rows = model._base_manager.using(SOURCE).values_list(*names).order_by("pk").iterator(_BATCH)
    count = 0
    # One long COPY would pile up in memory whenever the server is the slower side.
    while batch := list(islice(rows, _BATCH)):
        try:
            _write(model, batch)
        except DatabaseError as error:
            message = f"The table {model._meta.db_table} could not be copied, so none was: {error}"
            raise DeskhandError("EIO", message) from error
        count += len(batch)
    return count


def _write(model: type[Model], rows: list[tuple[Any, ...]]) -> None:
    """Uses COPY, since the ORM would give each `auto_now` field the time of the move."""
    fields, target = model._meta.concrete_fields, connections["default"]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    with (
        target.cursor() as cursor,
        target.wrap_database_errors,
        cursor.copy(f'COPY "{model._meta.db_table}" ({columns}) FROM STDIN') as stream,
    ):
        for row in rows:
            pairs = zip(fields, row, strict=True)
            stream.write_row([f.get_db_prep_save(v, target) for f, v in pairs])


def _continue_sequences(models: list[type[Model]]) -> None:
    """Continues from the last id given out, not the highest left, as events name deleted rows."""
    with connections[SOURCE].cursor() as cursor:
        cursor.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0")
        last = dict(cursor.fetchall())
    with connection.cursor() as cursor:
        for table, key in ((one._meta.db_table, one._meta.auto_field) for one in models):
            if key and table in last:
                cursor.execute(
                    "SELECT setval(pg_get_serial_sequence(%s, %s), %s)",
                    [table, key.column, last[table]],
                )
