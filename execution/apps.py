from django.apps import AppConfig


class ExecutionConfig(AppConfig):
    name = "execution"

    def ready(self) -> None:
        from execution import trusted
        from execution.services import backends, executions
        from workspaces import backend_names
        from workspaces.services.workspaces import on_withdrawn, stoppers

        on_withdrawn.append(executions.withdraw)
        stoppers.append(executions.stop_everything)
        backend_names.sources.append(backends.names)
        trusted.register_configured()
