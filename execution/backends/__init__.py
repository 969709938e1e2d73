"""Where commands run. Each backend implements `protocol.Backend`."""

from functools import cache

from django.conf import settings
from django.utils.module_loading import import_string

from execution.backends.protocol import Backend


@cache
def get(name: str) -> Backend:
    backend: Backend = import_string(settings.BACKENDS[name])(name)
    return backend
