from django.apps import AppConfig
from django.conf import settings


class ClusterConfig(AppConfig):
    name = "workspaces.cluster"

    def ready(self) -> None:
        if settings.CLUSTER:
            from audit import checkpoints
            from workspaces import access
            from workspaces.cluster import folders
            from workspaces.cluster.bucket import CheckpointShelf

            access.preparers.append(folders.require_here)
            checkpoints.shelves.append(CheckpointShelf())
