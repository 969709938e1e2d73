from celery import shared_task


@shared_task
def write_back() -> None:
    pass
