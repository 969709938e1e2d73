import os

from celery import Celery
from kombu.transport import TRANSPORT_ALIASES

TRANSPORT_ALIASES["rediss"] = "operations.broker:Transport"
os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks would load every view in the worker.
app = Celery("deskhand")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()  # Otherwise only the thread that made it would find it.
