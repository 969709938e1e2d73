"""What the apps below ask of this one. `workspaces.hooks` describes each call."""

from toolkit.codemode import CodeMode
from workspaces import hooks


class Hooks(hooks.Toolkit):
    code_mode = CodeMode
