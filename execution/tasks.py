import logging

from celery import shared_task
from django.conf import settings
from kombu.exceptions import KombuError

from execution import housekeeping, retention, runner
from execution.system import collecting, publishing
from workspaces import stores
from workspaces.periodic import every

log = logging.getLogger(__name__)


@shared_task(name="execution.run")
def run(pk: int) -> None:
    runner.run(pk)


def enqueue(pk: int) -> None:
    try:
        run.apply_async((pk,), retry=False)
    except (KombuError, OSError) as error:
        log.warning("The broker is down, so an execution waits to be sent again: %s", error)


def _tend() -> None:
    stores.close_gone()
    housekeeping.settle_abandoned()
    for pk in housekeeping.overdue():
        enqueue(pk)
    housekeeping.stop_direct_containers()
    housekeeping.sweep_containers()
    housekeeping.renew_containers()


every(2, "execution.tend", _tend)
every(settings.COLLECT_SECONDS, "execution.collect", retention.collect_all, overlaps=False)
every(2, "execution.publish", publishing.publish_all)
every(
    settings.COLLECT_SECONDS, "execution.collect_blobs", collecting.collect_stored, on_leader=True
)
every(
    settings.COLLECT_SECONDS, "execution.collect_cached", collecting.collect_cached, overlaps=False
)
every(1, "execution.collect_growing", retention.collect_growing)
every(10, "execution.collect_copies", housekeeping.collect_copies, overlaps=False)
