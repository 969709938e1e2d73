from mounts.api import mounts, sources
from workspaces.api.urls import W, url

M = W + "/mounts/(?P<mount>[0-9]{1,18})"

urlpatterns = [
    url("mount-sources", sources.Sources),
    url("mount-sources/(?P<source>[^/]+)", sources.OneSource),
    url(W + "/mounts", mounts.Mounts),
    url(M, mounts.OneMount),
    url(M + "/refresh", mounts.Refresh),
]
