from celery import shared_task
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore

from cluster.nodes import by_the_leader
from webui import throttle
from webui.review import tallies
from workspaces.store import locks


@shared_task
@by_the_leader
def tally() -> None:
    with locks.held(settings.RUN_DIR / "tally.lock", wait=False) as is_only_one:
        if is_only_one:
            tallies.catch_up_all()


@shared_task
@by_the_leader
def forget() -> None:
    SessionStore.clear_expired()
    throttle.forget_old()
    tallies.forget_old()
