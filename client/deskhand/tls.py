"""Checking certificates alike on every Python, for the client and the server."""

import ssl


def without_strictness(context: ssl.SSLContext) -> ssl.SSLContext:
    """From 3.13 on, Python refuses a CA that lacks the key usage extension, and `openssl req -x509`
    makes such CAs. Signatures, names, dates and a CA's constraints are checked all the same."""
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
