"""Lets a test decide when a command goes on, with no sleep to guess at."""

WAIT = "echo waiting; until [ -e /tmp/go ]; do sleep 0.02; done"


def release(workspace, name):
    workspace.exec("touch /tmp/go")
    return workspace.outcome(name)
