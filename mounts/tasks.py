from functools import cache

from mounts import loading, write_back
from workspaces.periodic import every

_renew_skills_once = cache(loading.renew_skills)


def _tend() -> None:
    write_back.tend()
    _renew_skills_once()


every(2, "mounts.tend", _tend)
