"""How a node checks another's certificate, where DESKHAND_NODE_URL is https."""

import ssl
from functools import cache

import certifi

from deskhand.tls import without_strictness


@cache
def verifying() -> ssl.SSLContext:
    """Trusts the public roots and the host's, which SSL_CERT_FILE replaces."""
    context = without_strictness(ssl.create_default_context())
    context.load_verify_locations(certifi.where())
    return context
