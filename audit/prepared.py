"""One-table statements whose SQL is built once, for the queries that every execution makes.

With the ORM in their place, a no-op takes about 1.4 times as long on every backend (the median of
50 alternating trials). Values still go through their fields, and no signal is sent.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from django.db import connection, connections, models

M = TypeVar("M", bound=models.Model)


@cache
def _field(model: type[models.Model], name: str) -> Any:
    return model._meta.pk if name == "pk" else model._meta.get_field(name)


def _columns(model: type[models.Model], names: Any, suffix: str = "") -> list[str]:
    return [f'"{_field(model, name).column}"{suffix}' for name in names]


def _table(model: type[models.Model]) -> str:
    return f'"{model._meta.db_table}"'


@cache
def _where(model: type[models.Model], shape: tuple[tuple[str, bool], ...]) -> str:
    tests = [_columns(model, [n], " IS NULL" if is_null else " = %s")[0] for n, is_null in shape]
    return f" WHERE {' AND '.join(tests)}" if tests else ""


def _condition(model: type[models.Model], equal: dict[str, Any]) -> tuple[str, list[Any]]:
    shape = tuple((name, value is None) for name, value in equal.items())
    return _where(model, shape), _values(model, {n: v for n, v in equal.items() if v is not None})


def _values(model: type[models.Model], values: dict[str, Any]) -> list[Any]:
    database = connections["default"]
    return [_field(model, name).get_db_prep_save(v, database) for name, v in values.items()]


@cache
def _reading(model: type[models.Model]) -> tuple[str, list[str], list[tuple[int, Any, Any]]]:
    fields = model._meta.concrete_fields
    names = [field.attname for field in fields]
    converters = []
    for index, column in enumerate(field.get_col(model._meta.db_table) for field in fields):
        found = connection.ops.get_db_converters(column) + column.get_db_converters(connection)
        converters += [(index, convert, column) for convert in found]
    return model._base_manager.order_by().query.sql_with_params()[0], names, converters


def select(model: type[M], *, for_update: bool = False, last_by: str = "", **equal: Any) -> list[M]:
    """Acts as `filter(**equal)`, unordered. With `last_by`, it returns only the last row."""
    (sql, names, converters), (where, values) = _reading(model), _condition(model, equal)
    database = connections["default"]
    if last_by:
        where += f" ORDER BY {_columns(model, [last_by])[0]} DESC LIMIT 1"
    lock = " FOR UPDATE" if for_update and database.features.has_select_for_update else ""
    with database.cursor() as cursor:
        cursor.execute(sql + where + lock, values)
        found = [list(row) for row in cursor.fetchall()]
    for row in found:
        for index, convert, column in converters:
            row[index] = convert(row[index], column, database)
    return [model.from_db("default", names, row) for row in found]


@cache
def _compiled(query: Callable[[], models.QuerySet[Any, Any]]) -> tuple[str, Any]:
    return query().query.sql_with_params()


def rows(query: Callable[[], models.QuerySet[Any, Any]]) -> list[tuple[Any, ...]]:
    """Returns the raw rows of a query that never varies."""
    with connections["default"].cursor() as cursor:
        cursor.execute(*_compiled(query))
        return list(cursor.fetchall())


@cache
def _changing(model: type[models.Model], names: tuple[str, ...]) -> str:
    return f"UPDATE {_table(model)} SET {', '.join(_columns(model, names, ' = %s'))}"


def update(model: type[models.Model], equal: dict[str, Any], **values: Any) -> bool:
    """Says whether any row was changed."""
    where, compared = _condition(model, equal)
    with connections["default"].cursor() as cursor:
        cursor.execute(_changing(model, tuple(values)) + where, _values(model, values) + compared)
        return bool(cursor.rowcount)


@cache
def _adding(model: type[models.Model]) -> tuple[str, list[Any]]:
    fields = [field for field in model._meta.concrete_fields if not field.primary_key]
    columns = ", ".join(_columns(model, [field.attname for field in fields]))
    marks, (key,) = ", ".join(["%s"] * len(fields)), _columns(model, ["pk"])
    return f"INSERT INTO {_table(model)} ({columns}) VALUES ({marks}) RETURNING {key}", fields


def insert(row: M) -> M:
    """Inserts a row of a model whose key the database assigns."""
    (sql, fields), database = _adding(type(row)), connections["default"]
    if not database.features.can_return_columns_from_insert:
        row.save(force_insert=True)
        return row
    values = [field.get_db_prep_save(field.pre_save(row, True), database) for field in fields]
    with database.cursor() as cursor:
        cursor.execute(sql, values)
        ((row.pk,),) = cursor.fetchall()
    row._state.adding, row._state.db = False, "default"
    return row
