"""The control database as a zip of its tables' rows, read and written in one transaction each.

The schema is not in it. It names its migrations, which every later release can run.
"""

import json
import zipfile
from pathlib import Path
from typing import Any

from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from primitives.errors import DeskhandError

_INDEX = "index.json"
_SEQUENCE = "pg_get_serial_sequence(%s, %s)::regclass"


def _listed(table: str, columns: list[str]) -> str:
    quote = connection.ops.quote_name
    return f"{quote(table)} ({', '.join(map(quote, columns))})"


def dump(path: Path) -> None:
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        transaction.atomic(),
        connection.cursor() as cursor,
        connection.wrap_database_errors,
    ):
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        # Under the node's usual name, it could be ended as a stalled transaction.
        cursor.execute("SET LOCAL application_name = 'deskhand backup'")
        cursor.execute("SET LOCAL DateStyle = ISO")
        tables, sequences, known = {}, [], connection.introspection
        for table in known.django_table_names(only_existing=True):
            tables[table] = [column.name for column in known.get_table_description(cursor, table)]
            with (
                archive.open(table, "w", force_zip64=True) as file,
                cursor.copy(f"COPY {_listed(table, tables[table])} TO STDOUT") as rows,
            ):
                file.writelines(rows)
            for column in (one["column"] for one in known.get_sequences(cursor, table)):
                cursor.execute(f"SELECT pg_sequence_last_value({_SEQUENCE})", [table, column])
                sequences.append([table, column, *cursor.fetchone()])
        migrations = MigrationExecutor(connection).loader.graph.leaf_nodes()
        index = {"migrations": migrations, "tables": tables, "sequences": sequences}
        archive.writestr(_INDEX, json.dumps(index))


def load(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive, transaction.atomic():
            index = json.loads(archive.read(_INDEX))
            _make_tables([(app, name) for app, name in index["migrations"]])
            with connection.cursor() as cursor, connection.wrap_database_errors:
                # The order is free, as keys are checked at the commit.
                for table, columns in index["tables"].items():
                    _fill(cursor, archive, table, columns)
                for sequence in index["sequences"]:  # One that was never used has no value.
                    cursor.execute(f"SELECT setval({_SEQUENCE}, %s)", sequence)
    except DatabaseError as error:
        raise DeskhandError("EIO", f"The database could not be restored: {error}") from error


def _make_tables(migrations: list[tuple[str, str]]) -> None:
    loader = (executor := MigrationExecutor(connection)).loader
    if not {*migrations} <= loader.disk_migrations.keys():
        raise DeskhandError("EINVAL", "A later release of Deskhand made this backup. Upgrade.")
    executor.migrate(migrations)


def _fill(cursor: Any, archive: zipfile.ZipFile, table: str, columns: list[str]) -> None:
    # A migration may have added rows. The audit log has none, and refuses any DELETE.
    cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(table)} LIMIT 1")
    if cursor.fetchone():
        cursor.execute(f"DELETE FROM {connection.ops.quote_name(table)}")
    with (
        archive.open(table) as file,
        cursor.copy(f"COPY {_listed(table, columns)} FROM STDIN") as rows,
    ):
        while piece := file.read(1 << 20):
            rows.write(piece)
