from celery import shared_task

from cluster.nodes import by_the_leader
from workspaces.services import housekeeping, workspaces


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
