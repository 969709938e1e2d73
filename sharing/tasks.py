from celery import shared_task
from django.conf import settings

from cluster.nodes import by_the_leader
from sharing.services import artifact_tokens, assets
from workspaces.store import locks


@shared_task
@by_the_leader
def remove_expired() -> None:
    with locks.held(settings.RUN_DIR / "assets.lock", wait=False) as is_only_one:
        if is_only_one:
            assets.remove_expired()


@shared_task
@by_the_leader
def forget_tokens() -> None:
    artifact_tokens.forget_expired()
