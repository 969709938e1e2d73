"""The hints that this node's processes send each other about an execution, by its key."""

from django.conf import settings

from primitives.notifier import Notifier

PROGRESS_FOLDER = settings.RUN_DIR / "progress"

# It carries "started", "output" and "final" to whoever follows an execution.
progress = Notifier(PROGRESS_FOLDER, timeout=0.01)
signals = Notifier(settings.RUN_DIR / "signals", timeout=2)  # Workers are sent a signal's number.
