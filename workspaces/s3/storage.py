"""Django's storage API on the bucket."""

from typing import Any

from storages.backends.s3 import S3Storage

from workspaces.s3 import clients


class Storage(S3Storage):  # type: ignore[misc]
    @property
    def connection(self) -> Any:
        """django-storages would make a client for each thread, with a configuration of its own."""
        return clients.resource()
