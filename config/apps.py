from django.apps import AppConfig
from django.contrib.admin.apps import AdminConfig


class DeskhandConfig(AppConfig):
    name = "config"

    def ready(self) -> None:
        from config.celery import app

        app.set_default()  # Otherwise only the thread that made it would find it.


class DeskhandAdminConfig(AdminConfig):
    default_site = "config.admin_site.DeskhandAdminSite"
