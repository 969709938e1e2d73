import pytest


def test_a_workspace_from_start_to_end(cli):
    options = "--backends=shell --env A=secret --env B=2 --label of=cli --local-path .venv"
    made = cli("workspace", "create", "whole", *options.split(), "--expires-in=7d", "--json").json
    assert (made["backends"], made["local_paths"]) == (["shell"], [".venv"])
    assert cli("workspace", "list", "--label", "of=cli").out.splitlines()[1].startswith("whole ")
    assert "secret" not in cli("workspace", "show", "whole").out

    options = "--env C=3 --unset-env B --egress shell=all --expires-in never --skills"
    changed = cli("workspace", "set", "whole", *options.split(), "--json").json
    wanted = {"env": {"A": "secret", "C": "3"}, "egress": {"default": "none", "shell": "all"}}
    wanted |= {"expires_at": None, "skills": True, "labels": {"of": "cli"}, "backends": ["shell"]}
    assert changed == changed | wanted

    assert "is not in" in cli("workspace", "set", "whole", "--unset-label=x", code=1).err
    cli("workspace", "set", "whole", code=2)
    cli("workspace", "delete", "whole")
    assert cli("workspace", "list", "--label", "of=cli", "--json").json == []


@pytest.mark.parametrize("command", ["ls W", "push W .", "pull W out", "exec W true", "cat W a b"])
def test_a_mistyped_name_makes_no_workspace(cli, server, command):
    ran = cli(*command.replace("W", "mistyped").split(), code=125 if "exec" in command else 1)
    assert ("mistyped" in ran.err, ran.err.count("\n")) == (True, 1)
    assert server.api.get("/workspaces/mistyped").status_code == 404
