import logging

from celery import shared_task
from django.conf import settings
from kombu.exceptions import KombuError

from execution import housekeeping, retention, runner
from execution.admission import upkeep
from workspaces import stores
from workspaces.store import locks

log = logging.getLogger(__name__)


@shared_task
def run(pk: int) -> None:
    runner.run(pk)


def enqueue(pk: int) -> None:
    try:
        run.apply_async((pk,), retry=False)
    except (KombuError, OSError) as error:
        log.warning("The broker is down, so an execution waits to be sent again: %s", error)


@shared_task
def tend() -> None:
    if settings.CLUSTER:
        runner.stop_moved()
        stores.close_gone()
    housekeeping.settle_abandoned()
    for pk in housekeeping.overdue():
        enqueue(pk)
    housekeeping.stop_direct_containers()
    housekeeping.sweep_containers()
    upkeep.tend()


@shared_task
def collect() -> None:
    with locks.held(settings.RUN_DIR / "collect.lock", wait=False) as is_only_one:
        if is_only_one:
            retention.collect_all()


@shared_task
def collect_growing() -> None:
    retention.collect_growing()
