"""Lets a test decide when a command goes on, with no sleep to guess at."""

WAIT = "echo waiting; until [ -e /tmp/go ]; do sleep 0.02; done"


def release(workspace, name):
    workspace.exec("touch /tmp/go")
    return workspace.outcome(name)


def asleep_until(name):
    """Unlike `WAIT`, it does not run at all, and so can have written nothing."""
    return f"mkfifo /tmp/{name}; sleep 0.05; echo waiting; read </tmp/{name}"


def wake(workspace, name, execution):
    workspace.exec(f"echo >/tmp/{name}")
    return workspace.outcome(execution)
