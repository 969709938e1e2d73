"""Commits a page with no container, and shares it as a repository and as a link."""

from contextlib import suppress

from deskhand import Deskhand
from deskhand.errors import Exists

workspace = Deskhand().workspace("example-site", expires_in=3600)
with suppress(Exists):
    workspace.artifacts.create("site")
remote = workspace.artifacts.get("site").remote

workspace.files.write("index.html", "<h1>Hello</h1>\n")
commit = "git init -q; git add .; git commit -qm 'Add a page' --allow-empty"
workspace.exec(commit, backend="shell").check()
workspace.git("push", remote, "main").check()

reader = workspace.artifacts.create_token("site", "read", expires_in=3600)
print("git clone", remote.replace("://", f"://git:{reader.token}@"))
print("curl", workspace.assets.publish("index.html").url)
