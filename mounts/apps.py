from django.apps import AppConfig


class MountsConfig(AppConfig):
    name = "mounts"

    def ready(self) -> None:
        from mounts.provider import Provider
        from workspaces import mounting

        mounting.providers.append(Provider())
