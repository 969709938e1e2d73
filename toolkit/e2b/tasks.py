from toolkit.e2b.services import sandboxes
from workspaces.periodic import every

every(2, "e2b.pause_timed_out", sandboxes.pause_timed_out, on_leader=True, overlaps=False)
