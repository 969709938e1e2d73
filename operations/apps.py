from django.contrib.admin import apps


class DeskhandAdminConfig(apps.SimpleAdminConfig):
    """`config.urls` loads the apps' admin modules, so that commands start without them."""

    default = False  # Otherwise Django would take it for this app's own configuration.
    default_site = "operations.admin_site.DeskhandAdminSite"
