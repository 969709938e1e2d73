from django.urls import URLPattern, re_path

from workspaces.api import events, files, fs, history, tokens, workspaces
from workspaces.api.endpoint import Endpoint

W = r"workspaces/(?P<workspace>[^/]+)"
_UUID = "-".join(f"[0-9a-f]{{{count}}}" for count in (8, 4, 4, 4, 12))


def url(pattern: str, endpoint: type[Endpoint]) -> URLPattern:
    """The router has already dropped any trailing slash."""
    return re_path(rf"^{pattern}\Z", endpoint.as_view())


urlpatterns = [
    url("workspaces", workspaces.Workspaces),
    url(W, workspaces.OneWorkspace),
    url(W + r"/files/(?P<path>[\s\S]+)", files.File),
    url(W + "/archive", files.Archive),
    url(W + "/fs/stat", fs.Stat),
    url(W + "/fs/encoding", fs.Encoding),
    url(W + "/fs/list", fs.List),
    url(W + "/fs/find", fs.Find),
    url(W + "/fs/grep", fs.Grep),
    url(W + "/fs/mkdir", fs.Mkdir),
    url(W + "/fs/move", fs.Move),
    url(W + "/fs/copy", fs.Copy),
    url(W + "/fs/symlink", fs.Symlink),
    url(W + "/fs/chmod", fs.Chmod),
    url(W + "/fs/delete", fs.Delete),
    url(W + "/revisions", history.Revisions),
    url(W + "/revisions/(?P<revision>[0-9]{1,18})/undo", history.Undo),
    url(W + "/diff", history.Diff),
    url(W + "/restore", history.Restore),
    url(W + "/snapshots", history.Snapshots),
    url(W + "/snapshots/(?P<snapshot>[^/]+)", history.OneSnapshot),
    url(W + "/purge", history.Purge),
    url(W + "/fork", workspaces.Fork),
    url("deleted-workspaces", workspaces.DeletedWorkspaces),
    url(f"deleted-workspaces/(?P<deleted>{_UUID})/restore", workspaces.Undelete),
    url("tokens", tokens.Tokens),
    url("tokens/(?P<token>[0-9]{1,18})", tokens.OneToken),
    url("audit", events.Events),
    url("audit/export", events.Export),
    url("audit/verify", events.Verify),
]
