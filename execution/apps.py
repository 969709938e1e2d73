from django.apps import AppConfig


class ExecutionConfig(AppConfig):
    name = "execution"

    def ready(self) -> None:
        from execution.services.executions import withdraw
        from workspaces.services.workspaces import on_withdrawn

        on_withdrawn.append(withdraw)
