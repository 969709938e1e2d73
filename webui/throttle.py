"""Limits the guessing of passwords.

Unlike a stock throttle, it counts an attempt before the password is checked, so parallel guesses
gain nothing. It also stores no name that was typed.
"""

import math
from contextlib import suppress
from datetime import timedelta
from ipaddress import IPv6Address, ip_network

from django.conf import settings
from django.contrib.auth.models import User
from django.utils import timezone
from django.utils.crypto import salted_hmac

from primitives.errors import DeskhandError
from webui.models import Attempt

# The limit is for one name from one address. These multiples apply to either of them alone.
_FROM_ONE_ADDRESS, _FOR_ONE_NAME = 6, 10


def _keys(name: str, address: str) -> dict[str, str]:
    with suppress(ValueError):  # One machine may have a whole /64.
        parsed = IPv6Address(address)
        address = str(parsed.ipv4_mapped or ip_network((int(parsed), 64), strict=False))
    # Guesses at a password that has been replaced say nothing about the new one.
    password = User.objects.filter(username=name).values_list("password", flat=True).first()
    name = f"{name}\0{password or ''}"
    return {
        field: salted_hmac("attempt", text.encode(errors="replace"), algorithm="sha256").hexdigest()
        for field, text in {"name": name, "address": address}.items()
    }


def _window() -> timedelta:
    return timedelta(seconds=settings.LOGIN_WINDOW_SECONDS)


def begin(name: str, address: str) -> None:
    """Counts an attempt, or raises EAGAIN if there have been too many."""
    keys, limit = _keys(name, address), settings.LOGIN_ATTEMPTS
    _check(keys, limit)  # A flood then costs no writes.
    own = Attempt.objects.create(**keys)
    try:
        _check(keys, limit, own.pk)
    except DeskhandError:
        own.delete()
        raise


def _check(keys: dict[str, str], limit: int, own: int = 0) -> None:
    since = timezone.now() - _window()
    recent = Attempt.objects.filter(time__gt=since).exclude(pk=own).order_by("-time")
    for alike, allowed in (
        (recent.filter(**keys), limit),
        (recent.filter(address=keys["address"]), limit * _FROM_ONE_ADDRESS),
        (recent.filter(name=keys["name"]), limit * _FOR_ONE_NAME),
    ):
        for oldest in alike[allowed - 1 : allowed]:
            seconds = math.ceil((oldest.time - since).total_seconds())
            minutes = math.ceil(seconds / 60)
            wait = "a minute" if minutes == 1 else f"{minutes} minutes"
            message = f"Too many failed attempts. Try again in {wait}."
            raise DeskhandError("EAGAIN", message, seconds=seconds)


def succeeded(name: str, address: str) -> None:
    Attempt.objects.filter(**_keys(name, address)).delete()


def forget_old() -> None:
    Attempt.objects.filter(time__lte=timezone.now() - _window()).delete()
