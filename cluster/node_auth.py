"""How one node proves itself to another: a signed header, for one method and URL on one node."""

import json
from typing import Any, Final

from django.core import signing

from primitives.errors import DeskhandError

HEADER: Final = "Deskhand-Link"  # It is on a node's own calls.
FORWARDED: Final = "Deskhand-Forwarded"  # It is on the requests that a node passes on.
_SECONDS = 120  # The nodes' clocks may differ by this much too.
_SALT = "cluster link"  # Nodes of two releases must agree on this and on the headers.


def sign(subject: list[Any], claims: dict[str, Any]) -> str:
    """`subject` is what the receiver knows by itself: its own id, and the request."""
    return signing.dumps(claims, salt=f"{_SALT} {json.dumps(subject)}")


def verify(subject: list[Any], header: str) -> dict[str, Any]:
    try:
        return dict(signing.loads(header, salt=f"{_SALT} {json.dumps(subject)}", max_age=_SECONDS))
    except signing.BadSignature:
        message = "One node refused another's signature. Their keys or their clocks differ."
        raise DeskhandError("EACCES", message) from None
