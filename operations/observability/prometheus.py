"""Metrics by prometheus_client. Each process counts in mapped files, and a scrape adds them up."""

import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import prometheus_client
from prometheus_client import values
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from operations.observability import process_slots
from telemetry import metrics
from telemetry.metrics import SECONDS

log = logging.getLogger(__name__)

CONTENT_TYPE = prometheus_client.CONTENT_TYPE_PLAIN_0_0_4
_PREFIX = "deskhand"
_SPARE_BYTES = 16 << 20

Recorded = metrics.Counter | metrics.Histogram


class Recorder:
    def __init__(self, process: str) -> None:
        slot = process_slots.acquire(process)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(process_slots.folder())
        values.ValueClass = values.MultiProcessValue(lambda: slot)  # type: ignore[no-untyped-call]
        self._series: dict[tuple[Any, ...], Callable[[float], None]] = {}
        self._lock = threading.Lock()

    def record(self, metric: Recorded, value: float, labels: dict[str, str]) -> None:
        key = (metric, *sorted(labels.items()))
        if key not in self._series:
            # A series takes room in a sparse file. On a full disk, writing there is a SIGBUS.
            try:
                with self._lock:
                    has_room = shutil.disk_usage(process_slots.folder()).free > _SPARE_BYTES
                    if has_room and key not in self._series:
                        self._series[key] = _new_series(metric, labels)
            except OSError as error:
                log.warning("The metric %s cannot be kept: %s", metric.name, error)
        if record := self._series.get(key):
            record(value)


def _new_series(metric: Recorded, labels: dict[str, str]) -> Callable[[float], None]:
    described = (metric.name, metric.meaning, sorted(labels), _PREFIX)
    if isinstance(metric, metrics.Counter):
        counter = prometheus_client.Counter(*described, registry=None)
        return (counter.labels(**labels) if labels else counter).inc
    histogram = prometheus_client.Histogram(*described, registry=None, buckets=SECONDS)
    return (histogram.labels(**labels) if labels else histogram).observe


class _AllMetrics(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from MultiProcessCollector(None, str(process_slots.folder())).collect()  # type: ignore[no-untyped-call]
        for gauge in metrics.gauges:
            try:
                yield _read(gauge)
            except Exception:  # The rest matter most when, say, the database is down.
                log.exception("The gauge %s could not be read", gauge.name)


def _read(gauge: metrics.Gauge) -> Metric:
    name, reading = f"{_PREFIX}_{gauge.name}", gauge.read()
    if not isinstance(reading, Mapping):
        return GaugeMetricFamily(name, gauge.meaning, reading)
    family = GaugeMetricFamily(name, gauge.meaning, labels=[gauge.label])
    for label, value in reading.items():
        family.add_metric([label], value)
    return family


def scrape() -> bytes:
    return prometheus_client.generate_latest(_AllMetrics())
