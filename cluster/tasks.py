from django.conf import settings

from execution import retention, runner
from workspaces.periodic import every

if settings.CLUSTER:
    every(2, "cluster.stop_moved", runner.stop_moved)
    every(1, "cluster.thin_unreplicated", retention.thin_unreplicated)
