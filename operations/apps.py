from django.contrib.admin import apps


class DeskhandAdminConfig(apps.AdminConfig):
    default = False  # Otherwise Django would take it for this app's own configuration.
    default_site = "operations.admin_site.DeskhandAdminSite"
