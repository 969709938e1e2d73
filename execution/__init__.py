"""Executions: the commands that agents run, and the backends that run them.

One exec takes this path:

1. `api.executions` parses the request and calls `services.executions.start`. That picks a backend
   (`auto`), takes a slot (`admission`), inserts the row, spools the request and queues a task.
2. In the worker, `runner.run` claims the row and gives the job to one of the `backends`, which
   runs it and commits its changes as a revision.
3. `lifecycle.finish` stores the result and wakes `api.following`, which sends the reply.

`housekeeping`, `retention` and `revocation` work in the background. `backends/__init__.py` says
how to add a backend.
"""
