"""Making an edit count for what is already connected."""

from django.conf import settings
from django.db import transaction

from computerd import gateway
from workspaces import hooks


def apply_now() -> None:
    gateway.review(str(settings.GATEWAY_SOCKET))
    hooks.execution.stop_direct_containers()


def apply_on_commit() -> None:
    transaction.on_commit(apply_now)
