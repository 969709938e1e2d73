"""Settings, URLs, the ASGI router, the Celery app and the server's commands."""
