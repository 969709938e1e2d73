import json
import re
from typing import Any

from django.db import models

_UNFIT = re.compile(r"\\u0000|[\ud800-\udfff]")
_WRAPPER = "/"  # No path below a mount is this, and no error has such a field.


class ReportField(models.JSONField):
    """Holds JSON that may quote names which are not UTF-8. PostgreSQL takes those only escaped, so
    such a value is wrapped as a string."""

    def get_prep_value(self, value: Any) -> Any:
        if isinstance(value, dict) and _UNFIT.search(json.dumps(value, ensure_ascii=False)):
            value = {_WRAPPER: json.dumps(value)}
        return super().get_prep_value(value)

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        found = super().from_db_value(value, expression, connection)
        return json.loads(found[_WRAPPER]) if found and _WRAPPER in found else found
