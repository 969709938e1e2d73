"""Settings, URLs, the ASGI router and the Celery app."""

from config.celery import app as celery_app

__all__ = ["celery_app"]
