from django.conf import settings

from workspaces.periodic import every
from workspaces.services import housekeeping, workspaces

every(2, "audit.sign_checkpoints", housekeeping.sign_checkpoints, on_leader=True)
every(2, "workspaces.delete_expired", workspaces.delete_expired, on_leader=True)
every(
    min(3600, settings.KEEP_DELETED_SECONDS),
    "workspaces.erase_deleted",
    housekeeping.erase_deleted,
    on_leader=True,
)
