"""What the apps below ask of this one. `workspaces.hooks` describes each call."""

from django.utils import timezone

from sharing import commands
from sharing.models import ArtifactToken
from sharing.modules import Sharing
from sharing.services import assets
from workspaces import hooks
from workspaces.models import Workspace


class Hooks(hooks.Sharing):
    asset_bytes = staticmethod(assets.bytes_of_team)
    for_isolate = staticmethod(Sharing.for_isolate)
    run_command = staticmethod(commands.run)

    def withdraw_all(self, workspace: Workspace) -> None:
        now = timezone.now()
        workspace.assets.filter(expires_at__gt=now).update(expires_at=now)
        workspace.previews.all().delete()
        tokens = ArtifactToken.objects.filter(artifact__workspace=workspace, revoked_at=None)
        tokens.update(revoked_at=now)
