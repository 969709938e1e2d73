"""Loaded before Django, so that no test run touches a real data folder."""

import atexit
import os
import shutil
import sys
import tempfile

from hypothesis import HealthCheck, settings

from tests.harness import postgresql
from tests.harness.server import Server

_MEMORY = "/dev/shm"

if os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > 4 << 30:
    Server.scratch = _MEMORY
_folder = tempfile.mkdtemp(prefix="deskhand-tests-", dir=Server.scratch)
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
for _name in [name for name in os.environ if name.startswith(("DESKHAND_", "OTEL_"))]:
    if _name != "DESKHAND_CACHE_DIR":
        del os.environ[_name]
for _name in ("DATABASE_URL", "REDIS_URL"):
    os.environ.pop(_name, None)
os.environ["DESKHAND_DATA_DIR"] = _folder
os.environ["DESKHAND_ALLOWED_HOSTS"] = "testserver"
if "--postgresql" in sys.argv:
    os.environ["DATABASE_URL"] = postgresql.use_for_everything()

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **_common)
settings.register_profile("deep", max_examples=2000, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
