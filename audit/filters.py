"""Choosing events. The API, the export and the web UI mean the same by each field."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from django.db.models import Q

from audit.fields import NO_TIME
from audit.models import Outcome, Review

_READ_VERBS = {
    "team": "read",
    "file": "read stat list find grep changes watch",
    "exec": "read list output diff watch",
    "revision": "list diff",
    "workspace": "read list list_deleted compare",
    "policy": "read list test",
    "secret": "read list",
    "container": "read",
    "container_file": "read stat list find grep",
    "artifact": "read list token_list",
    "asset": "list",
    "mount": "read list",
    "template": "read list",
    "mount_source": "read list",
    "sandbox": "read list",
    "context": "list",
    "admin": "view",
    **dict.fromkeys(
        ("snapshot", "process", "port", "preview", "backend", "token", "member", "audit", "tool"),
        "list",
    ),
}
READS = [f"{family}.{verb}" for family, verbs in _READ_VERBS.items() for verb in verbs.split()]
_NEVER = datetime(9000, 1, 1, tzinfo=UTC)
_SEARCHED = ("target", "detail", "actor", "action", "workspace", "execution")


@dataclass(frozen=True)
class Filter:
    workspace: str = ""
    actor: str = ""
    action: str = ""
    outcome: str = ""
    hide_reads: bool = False
    since: datetime | None = None
    until: datetime | None = None
    execution: str = ""
    text: str = ""
    review: str = ""
    seq: int | None = None

    def of_kind(self) -> Q:
        """Returns the conditions on who did what, where, and with what outcome."""
        found = _equal(workspace=self.workspace, outcome=self.outcome) & self.by_actor()
        if self.action:
            found &= Q(action=self.action) | Q(action__startswith=self.action.rstrip(".") + ".")
        return found & ~Q(action__in=READS, outcome=Outcome.ALLOWED) if self.hide_reads else found

    def by_actor(self) -> Q:
        names = self.actor, f"user:{self.actor}"
        token = f"token:{self.actor.removeprefix('token:')}#"
        return Q(actor__in=names) | Q(actor__startswith=token) if self.actor else Q()

    def condition(self) -> Q:
        found = self.of_kind()
        found &= _equal(execution=self.execution, seq=self.seq)
        if self.since or self.until:
            found &= Q(time__as_read__range=(self.since or NO_TIME, self.until or _NEVER))
        if self.review:
            reviews = Review.objects.filter(verdict=self.review, is_latest=True)
            found &= Q(pk__in=reviews.values("event"))
        if self.text:
            matches = [(f"{name}__icontains", self.text) for name in _SEARCHED]
            if not self.text.isascii():  # SQLite's LIKE folds the case of ASCII alone.
                matches = [(f"{name}__iregex", re.escape(self.text)) for name in _SEARCHED]
            if (escaped := json.dumps(self.text)[1:-1]) != self.text:
                matches.append(("detail__icontains", escaped))
            found &= Q(*matches, _connector=Q.OR)
        return found


def _equal(**values: object) -> Q:
    return Q(**{name: value for name, value in values.items() if value not in (None, "")})
