from functools import cache

from celery import shared_task

from mounts import provider, writing_back

_renew_skills_once = cache(provider.renew_skills)


@shared_task
def write_back() -> None:
    writing_back.tend()
    _renew_skills_once()
