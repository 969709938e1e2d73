from django.urls import URLPattern, URLResolver, include, path, register_converter
from django.urls.converters import IntConverter, StringConverter

from execution.api.executions import ID
from primitives import paths
from webui import links
from webui.views import (
    accounts,
    audit,
    editing,
    executions,
    files,
    history,
    home,
    members,
    mounts,
    policies,
    search,
    settings,
    sharing,
    tokens,
    workspaces,
)


class Tail:
    """Converts the rest of the URL to a path in the workspace, which may be empty. A path that lies
    outside keeps its leading slash, and the gate refuses it."""

    regex = r"(?:/[\s\S]*)?"

    def to_python(self, value: str) -> bytes:
        path = paths.raw(value)[1:].rstrip(b"/")
        inside = paths.below_mount(path) if path.startswith(b"/") else None
        return path if inside is None else inside

    def to_url(self, value: bytes) -> str:
        return links.tail(value)


class Number(IntConverter):
    regex = "[0-9]{1,18}"


register_converter(Tail, "tail")
register_converter(Number, "number")
for _name, _regex in {
    "name": ID,
    "hex": "[0-9a-f]{32}",
    "format": "csv|jsonl",
    "stream": "stdout|stderr",
}.items():
    register_converter(type(_name, (StringConverter,), {"regex": _regex}), _name)

_CONNECT = [
    path("connect", tokens.connect),
    path("connect/<number:token>/revoke", tokens.revoke),
]
_WORKSPACE = [
    path("files<tail:path>", files.browse),
    path("tree<tail:path>", files.tree),
    path("raw<tail:path>", files.raw),
    path("archive<tail:path>", files.archive),
    path("search<tail:path>", search.search),
    path("upload<tail:path>", editing.upload),
    path("edit<tail:path>", editing.edit),
    path("new-file<tail:path>", editing.new_file),
    path("new-folder<tail:path>", editing.new_folder),
    path("rename<tail:path>", editing.rename),
    path("remove<tail:path>", editing.delete),
    path("console", executions.console),
    path("console/live", executions.watch),
    path("run", executions.run),
    path("executions/<name:name>", executions.show, name="execution"),
    path("executions/<name:name>/live", executions.follow),
    path("executions/<name:name>/<stream:stream>", executions.download),
    path("executions/<name:name>/stop", executions.stop),
    path("executions/<name:name>/undo", history.undo_execution),
    path("executions/<name:name>/apply", history.apply),
    path("timeline<tail:path>", history.timeline),
    path("compare", history.compare),
    path("revisions/<number:number>", history.revision),
    path("revisions/<number:number>/undo", history.undo),
    path("revisions/<number:number>/restore", history.restore),
    path("snapshots", history.snapshot),
    path("snapshots/<name:snapshot>/delete", history.delete_snapshot),
    path("settings", settings.configure),
    path("shared", sharing.listing, name="shared"),
    path("artifacts", sharing.create),
    path("artifacts/<name:artifact>", sharing.artifact),
    path("artifacts/<name:artifact>/delete", sharing.delete),
    path("artifacts/<name:artifact>/tokens", sharing.new_token),
    path("artifacts/<name:artifact>/tokens/<number:key>/revoke", sharing.revoke),
    path("publish<tail:path>", sharing.publish),
    path("assets/<hex:asset>/withdraw", sharing.withdraw),
    path("mounts", mounts.listing),
    path("mounts/add", mounts.add),
    path("mounts/<int:mount>/refresh", mounts.refresh),
    path("mounts/<int:mount>/unmount", mounts.unmount),
    path("fork", workspaces.fork),
    path("delete", workspaces.delete),
    *_CONNECT,
]
_TEAM: list[URLPattern | URLResolver] = [
    path("new", workspaces.create),
    path("deleted", workspaces.deleted),
    path("deleted/<uuid:deleted>/restore", workspaces.undelete),
    path("members", members.listing, name="members"),
    path("members/add", members.add),
    path("members/<number:member>/role", members.change_role),
    path("members/<number:member>/remove", members.remove),
    path("policies", policies.listing),
    path("policies/<name:policy>/remove-rule", policies.remove_rule),
    path("audit", audit.listing),
    path("audit/export.<format:kind>", audit.download),
    path("audit/verify", audit.verify),
    path("audit/<number:seq>", audit.event, name="event"),
    path("audit/<number:seq>/review", audit.review),
    path("audit/<number:seq>/allow", audit.allow),
    path("workspaces/<name:workspace>", files.browse, name="workspace"),
    path("workspaces/<name:workspace>/", include(_WORKSPACE)),
    *_CONNECT,
]

app_name = "webui"
urlpatterns = [
    path("", home.home),
    path("login", accounts.sign_in),
    path("logout", accounts.sign_out),
    path("password", accounts.change_password),
    path("teams/<name:team>", workspaces.listing, name="team"),
    path("teams/<name:team>/", include(_TEAM)),
]
