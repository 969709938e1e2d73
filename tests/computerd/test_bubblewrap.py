import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.conf import settings

from computerd import linux
from computerd.runtimes.bubblewrap import Bubblewrap
from tests.parts import need, need_root

pytestmark = pytest.mark.container


def test_it_stays_available_while_other_mounts_come_and_go(public_folder):
    need_root()
    runtime, done = Bubblewrap(settings.CONTAINER), threading.Event()
    need(runtime.why_unavailable())

    def churn():
        while not done.is_set():
            (place := public_folder / "passing").mkdir()
            linux.mount("tmpfs", place, "tmpfs")
            done.wait(0.002)
            linux.unmount(place)
            place.rmdir()

    with ThreadPoolExecutor() as pool:
        churning = pool.submit(churn)
        try:
            reasons = {runtime.why_unavailable() for _ in range(100)}
        finally:
            done.set()
    churning.result()

    assert reasons == {None}
