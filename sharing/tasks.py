from sharing.services import artifact_tokens, assets, previews
from workspaces.periodic import every

every(5, "sharing.remove_expired", assets.remove_expired, on_leader=True, overlaps=False)
every(60, "sharing.forget_previews", previews.forget_ended, on_leader=True)
every(3600, "sharing.forget_tokens", artifact_tokens.forget_expired, on_leader=True)
