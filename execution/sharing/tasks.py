from celery import shared_task


@shared_task
def remove_expired() -> None:
    pass
