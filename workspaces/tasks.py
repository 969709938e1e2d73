from celery import shared_task

from workspaces.services import housekeeping


@shared_task
def sign_checkpoints() -> None:
    housekeeping.sign_checkpoints()


@shared_task
def purge_deleted() -> None:
    housekeeping.purge_deleted()
