"""Applying what a command held back, a part at a time."""

from tests.harness.server import checked
from tests.replies import refusal


def test_what_an_apply_leaves_out_stays_held(workspace):
    workspace.write("clash", b"base")
    script = "echo held >clash; mkdir d; echo 1 >d/one; echo 2 >d/two"
    url = f"/executions/{workspace.exec(script, backend='shell', commit='never')['id']}"
    workspace.write("clash", b"later")

    def paths(**params):
        found = checked(workspace.get(f"{url}/diff", format="names", **params))["results"]
        return [one["path"].removeprefix("/workspace/") for one in found]

    nothing = checked(workspace.post(f"{url}/apply", paths=["clash"], on_conflict="skip"))
    assert (nothing["revision"], checked(workspace.get(url))["committed"]) == (None, False)
    checked(workspace.post(f"{url}/apply", paths=["d/one"]))
    assert paths(held=True) == ["clash", "d/two"]
    checked(workspace.post(f"{url}/apply", on_conflict="skip"))
    shown = checked(workspace.get(url))
    assert (paths(), paths(held=True)) == (["d/one", "d/two"], ["clash"])
    assert shown["changes"] == {"added": 2, "modified": 0, "deleted": 0}
    assert (shown["revisions"], shown["held_until"] is None) == ([3, 4], False)

    checked(workspace.post(f"{url}/apply", on_conflict="overwrite"))
    assert (workspace.read("clash"), checked(workspace.get(url))["held_until"]) == (b"held\n", None)
    assert refusal(workspace.post(f"{url}/apply")) == (409, "ECONFLICT")
    checked(workspace.post(f"{url}/undo"))
    assert (workspace.paths(), workspace.read("clash")) == (["clash"], b"later")
