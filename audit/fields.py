"""Fields that can be read whatever their column holds, since a log that was tampered with must
still open. SQLite lets any column hold anything, and PostgreSQL has times that Python lacks.

A value that Deskhand would not have stored reads as a stand-in, which fails the event's hash. That
includes other spellings of the right value, because they would slip past a filter.
"""

from datetime import UTC, datetime
from typing import Any

from django.db import models

NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)


class _Tolerant(models.Field[Any, Any]):
    READING: dict[str, str]  # It maps a database's vendor to SQL, where {0} is the column.

    def select_format(self, compiler: Any, sql: str, params: Any) -> tuple[str, Any]:
        reading = self.READING.get(compiler.connection.vendor, "{0}")
        return reading.format(sql), tuple(params) * reading.count("{0}")

    def deconstruct(self) -> Any:
        """Migrations see Django's own field, or SQLite would rebuild the table for nothing."""
        name, _, *rest = super().deconstruct()
        return name, f"django.db.models.{type(self).__name__}", *rest


class _Text(_Tolerant):
    # As bytes, text that is not UTF-8 gets past the driver.
    READING = {
        "sqlite": "CASE typeof({0}) WHEN 'text' THEN CAST({0} AS BLOB) "
        "WHEN 'blob' THEN quote({0}) ELSE {0} END"
    }

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


class TextField(models.TextField[str, str], _Text):
    pass


class CharField(models.CharField[str, str], _Text):
    pass


class UUIDField(models.UUIDField[Any, Any], _Tolerant):
    READING = {
        "sqlite": "CASE WHEN {0} IS NULL OR typeof({0}) = 'text' AND length(CAST({0} AS BLOB)) = 32"
        " AND ltrim({0}, '0123456789abcdef') = '' THEN {0} ELSE hex(zeroblob(16)) END"
    }


class PositiveBigIntegerField(models.PositiveBigIntegerField[Any, Any], _Tolerant):
    READING = {"sqlite": "CASE WHEN typeof({0}) IN ('integer', 'null') THEN {0} ELSE -1 END"}


class DateTimeField(models.DateTimeField[Any, datetime], _Tolerant):
    # The modifier makes SQLite carry 30 February over into March, so that it differs.
    READING = {
        "sqlite": "CASE WHEN {0} BETWEEN '1970-01' AND '2999-13' "
        "AND datetime(substr({0}, 1, 19), '+0 days') = substr({0}, 1, 19) AND (length({0}) = 19 "
        "OR substr({0}, 20) GLOB '.[0-9][0-9][0-9][0-9][0-9][0-9]') "
        "THEN {0} ELSE '1970-01-01 00:00:00' END",
        "postgresql": "CASE WHEN {0} >= 'epoch' AND {0} < '3000-01-01 00:00Z' "
        "THEN {0} ELSE 'epoch' END",
    }


@DateTimeField.register_lookup
class AsRead(models.Transform):
    """With `time__as_read`, a filter judges the time that lists and charts show."""

    lookup_name = "as_read"
    output_field = models.DateTimeField()

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **options: Any) -> Any:
        return self.lhs.select_format(compiler, *compiler.compile(self.lhs))
