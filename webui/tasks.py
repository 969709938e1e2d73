from django.contrib.sessions.backends.db import SessionStore

from webui import throttle
from webui.review import tallies
from workspaces.periodic import every

every(5, "webui.tally", tallies.catch_up_all, on_leader=True, overlaps=False)
every(3600, "webui.forget_tallies", tallies.forget_old, on_leader=True)
every(3600, "webui.forget_sessions", SessionStore.clear_expired, on_leader=True)
every(3600, "webui.forget_attempts", throttle.forget_old, on_leader=True)
