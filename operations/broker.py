"""Celery's transport for rediss://. A URL cannot carry this option through kombu."""

import ssl
from typing import Any

from kombu.transport import redis as transport
from redis import SSLConnection


class _Connection(SSLConnection):
    def __init__(self, **options: Any) -> None:
        # `deskhand.tls` says why.
        super().__init__(**options | {"ssl_exclude_verify_flags": [ssl.VERIFY_X509_STRICT]})


class _Channel(transport.Channel):
    connection_class_ssl = _Connection


class Transport(transport.Transport):
    Channel = _Channel
