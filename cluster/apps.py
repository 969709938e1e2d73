from django.apps import AppConfig
from django.conf import settings


class ClusterConfig(AppConfig):
    name = "cluster"

    def ready(self) -> None:
        if settings.CLUSTER:
            from audit import checkpoints
            from cluster import folders
            from cluster.bucket import CheckpointShelf
            from workspaces import access

            access.preparers.append(folders.require_here)
            checkpoints.shelves.append(CheckpointShelf())
