"""What the apps below ask of this one. `workspaces.hooks` describes each call."""

from toolkit.codemode import CodeMode
from toolkit.e2b.models import Sandbox
from workspaces import hooks
from workspaces.models import Workspace


class Hooks(hooks.Toolkit):
    code_mode = CodeMode

    def forget_sandbox(self, workspace: Workspace) -> None:
        Sandbox.objects.filter(workspace=workspace).delete()
