"""Replies are declared once, as the client's records. Their serializers are made from those."""

from datetime import datetime
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints
from uuid import UUID

from rest_framework import serializers

from deskhand.records import IS_UUID, MAY_BE_ABSENT, Record
from workspaces.api.parsing import StrictFields

_PLAIN_FIELDS = {
    str: serializers.CharField,
    int: serializers.IntegerField,
    bool: serializers.BooleanField,
    datetime: serializers.DateTimeField,
    UUID: serializers.UUIDField,
}


def _field(hint: Any, **options: Any) -> Any:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        for note in {*parts[1:]} - {IS_UUID}:
            options |= {"required": False} if note is MAY_BE_ABSENT else {"help_text": note}
        return _field(UUID if IS_UUID in parts else parts[0], **options)
    if origin is Literal:
        return serializers.ChoiceField(parts, **options)
    if origin is list:
        return serializers.ListField(child=_field(parts[0]), **options)
    if origin is dict:
        return serializers.DictField(child=_field(parts[1]), **options)
    if NoneType in parts:
        return _field(parts[0], allow_null=options.get("required", True), **options)
    if hint is Any:
        return serializers.JSONField(allow_null=True, **options)
    return (_PLAIN_FIELDS.get(hint) or serializer_of(hint))(**options)


class _EveryField(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        """A reply that shows a request's fields has all of them, also the optional ones."""
        fields = super().get_fields()
        for field in fields.values():
            field.required = True
        return fields


@cache
def serializer_of(shape: Any) -> Any:
    """Returns a reply's serializer. Any other shape that the schema takes is returned as it is."""
    if isinstance(shape, type) and issubclass(shape, StrictFields):
        return type(shape.__name__, (_EveryField, shape), {})
    if not (isinstance(shape, type) and issubclass(shape, Record)):
        return shape
    hints = get_type_hints(shape, include_extras=True)
    fields = {name: _field(hint) for name, hint in hints.items()}
    return type(f"{shape.__name__}Reply", (serializers.Serializer,), fields)


def render(record: type, source: object) -> dict[str, Any]:
    """Takes the record's fields from an object or a dictionary, and nothing else that it holds."""
    return dict(serializer_of(record)(source).data)
