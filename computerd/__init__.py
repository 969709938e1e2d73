"""The daemon that owns one container: its mounts, its runtime, and the changes that go in and out.

Each container has a computerd of its own, so a large capture or a crash affects one workspace, and
background jobs survive a worker's restart. Workers reach it through `client`. `daemon` answers
them, `coordinator` decides when commands run, and `shared_files` moves changes in between. The
commands are started by the agent, which is process 1 in the container (`inside`). `system` keeps
what it has outside /workspace.

A *capture* (`capture`) turns what processes wrote into revisions. It scans /workspace while they
run. If a file was still changing, it pauses them and scans again, so that a revision is one
instant. Each change is attributed to its possible *writers*: a command, or the jobs that commands
left running. Writers that share a file share a revision, which lists such paths as `uncertain`. The
work of a command that still runs stays pending. A *push* goes the other way, and writes newer
revisions into /workspace. `files` has the mechanics of both.
"""
