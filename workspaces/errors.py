"""Errors that mean more than their code, and turning any exception into one for a caller."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.db import IntegrityError, OperationalError, transaction
from rest_framework import exceptions

from primitives.errors import DeskhandError, disk_full, is_disk_full

log = logging.getLogger(__name__)


class Denied(DeskhandError):
    """The actor may not do this. The message quotes no secret, so the audit log keeps it."""


class Throttled(DeskhandError):
    """A limit has been reached, and the caller may try again after `retry_after` seconds."""

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__("EAGAIN", message)
        self.retry_after = retry_after


class Moved(DeskhandError):
    """Another node has taken the workspace since its row was read."""

    def __init__(self) -> None:
        super().__init__("EUNAVAILABLE", "The workspace has moved to another node. Try again.")


@contextmanager
def suppress_codes(*codes: str) -> Iterator[None]:
    try:
        yield
    except DeskhandError as error:
        if error.code not in codes:
            raise


def name_taken(noun: str, name: str) -> DeskhandError:
    return DeskhandError("EEXIST", f"A {noun} named {name} already exists.")


@contextmanager
def unique_name(noun: str, name: str) -> Iterator[None]:
    """Runs the block in a transaction. A broken constraint means that the name is taken."""
    try:
        with transaction.atomic():
            yield
    except IntegrityError as error:
        raise name_taken(noun, name) from error


def as_deskhand_error(error: Exception) -> DeskhandError:
    if isinstance(error, DeskhandError):
        return error
    if isinstance(error, exceptions.ValidationError):
        return DeskhandError("EINVAL", " ".join(error_messages(error.detail))[:2000])
    if isinstance(error, SuspiciousOperation):
        return DeskhandError("EINVAL", str(error))
    if is_disk_full(error):
        return disk_full()
    log.error("A request failed", exc_info=error)
    if isinstance(error, OperationalError):
        return DeskhandError("EUNAVAILABLE", f"The control database cannot be used: {error}")
    return DeskhandError("EINTERNAL", "Something went wrong on the server; its log says what.")


def error_messages(detail: Any, field: str = "") -> Iterator[str]:
    """Flattens DRF's nested errors into messages that each name their field."""
    if isinstance(detail, dict):
        for name, inner in detail.items():
            own = "" if name == "non_field_errors" else str(name)[:100]
            yield from error_messages(inner, ".".join(filter(None, (field, own))))
    elif isinstance(detail, list):
        for inner in detail:
            yield from error_messages(inner, field)
    else:
        yield f"{field}: {detail}" if field else str(detail)
