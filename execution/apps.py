from django.apps import AppConfig
from django.conf import settings


class ExecutionConfig(AppConfig):
    name = "execution"

    def ready(self) -> None:
        from execution import trusted
        from execution.services import backends, containers, executions
        from sharing.services import artifact_tokens, assets
        from workspaces import backend_names, open_files
        from workspaces.quotas import storage
        from workspaces.services.workspaces import on_undelete, on_withdrawn, stoppers

        on_withdrawn.append(executions.withdraw)
        on_undelete.extend((assets.expire_all, artifact_tokens.revoke_all))
        stoppers.append(executions.stop_everything)
        backend_names.sources.append(backends.names)
        open_files.providers.append(containers)
        storage.sources.append(assets.bytes_of_team)
        if settings.CLUSTER:
            from cluster import folders, nodes, reconcile
            from execution.models import Execution

            folders.on_arrival.append(reconcile.receive)
            running = Execution.objects.active().values_list("workspace__home", flat=True)
            nodes.work_sources.append(running.all)
        trusted.register_configured()
