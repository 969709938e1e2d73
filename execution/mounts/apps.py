from django.apps import AppConfig


class MountsConfig(AppConfig):
    name = "execution.mounts"

    def ready(self) -> None:
        from execution.mounts.provider import Provider
        from workspaces import mounting

        mounting.providers.append(Provider())
