from celery import shared_task
from django.conf import settings

from workspaces.cluster.nodes import by_the_leader
from workspaces.services import housekeeping, retention, workspaces
from workspaces.store import locks


@shared_task
@by_the_leader
def sign_checkpoints() -> None:
    housekeeping.sign_checkpoints()


@shared_task
@by_the_leader
def purge_deleted() -> None:
    housekeeping.purge_deleted()


@shared_task
@by_the_leader
def delete_expired() -> None:
    workspaces.delete_expired()


@shared_task
def collect() -> None:
    with locks.held(settings.RUN_DIR / "collect.lock", wait=False) as is_only_one:
        if is_only_one:
            retention.collect_all()
