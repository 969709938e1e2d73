"""Limits on guessing passwords. An attempt counts from before its password is checked, so that
guesses sent side by side get no further than guesses sent in turn."""

import math
from contextlib import suppress
from datetime import timedelta
from ipaddress import IPv6Address, ip_network

from django.conf import settings
from django.utils import timezone
from django.utils.crypto import salted_hmac

from primitives.errors import DeskhandError
from webui.models import Attempt

_FROM_ONE_ADDRESS = 6  # Times the limit, for all names together.
_FOR_ONE_NAME = 10  # The same, from all addresses.


def _keys(name: str, address: str) -> dict[str, str]:
    with suppress(ValueError):  # One machine may have a whole /64.
        parsed = IPv6Address(address)
        address = str(parsed.ipv4_mapped or ip_network((int(parsed), 64), strict=False))
    return {
        field: salted_hmac("attempt", text.encode(errors="replace"), algorithm="sha256").hexdigest()
        for field, text in {"name": name, "address": address}.items()
    }


def _window() -> timedelta:
    return timedelta(seconds=settings.LOGIN_WINDOW_SECONDS)


def begin(name: str, address: str) -> None:
    """Raises EAGAIN if there have been too many."""
    keys, usual = _keys(name, address), settings.LOGIN_ATTEMPTS
    _check(keys, usual)  # A flood then costs no writes.
    own = Attempt.objects.create(**keys)
    try:
        _check(keys, usual, own.pk)
    except DeskhandError:
        own.delete()
        raise


def _check(keys: dict[str, str], usual: int, own: int = 0) -> None:
    began = timezone.now() - _window()
    recent = Attempt.objects.filter(time__gt=began).exclude(pk=own).order_by("-time")
    for alike, most in (
        (recent.filter(**keys), usual),
        (recent.filter(address=keys["address"]), usual * _FROM_ONE_ADDRESS),
        (recent.filter(name=keys["name"]), usual * _FOR_ONE_NAME),
    ):
        for oldest in alike[most - 1 : most]:
            seconds = math.ceil((oldest.time - began).total_seconds())
            minutes = math.ceil(seconds / 60)
            wait = "a minute" if minutes == 1 else f"{minutes} minutes"
            message = f"Too many failed attempts. Try again in {wait}."
            raise DeskhandError("EAGAIN", message, seconds=seconds)


def succeeded(name: str, address: str) -> None:
    Attempt.objects.filter(**_keys(name, address)).delete()


def forget_old() -> None:
    Attempt.objects.filter(time__lte=timezone.now() - _window()).delete()
