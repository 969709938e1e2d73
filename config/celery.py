from celery import Celery

app = Celery("deskhand")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks(
    ["config", "execution", "execution.mounts", "execution.sharing", "webui", "workspaces"]
)
