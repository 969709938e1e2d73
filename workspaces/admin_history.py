"""Describes an edit in the admin with its values, where Django would name only the fields."""

from collections.abc import Mapping
from typing import Any

Values = Mapping[str, Any]

NOTHING = "No fields changed."
_LISTED = 20


def differences(before: Values, after: Values) -> dict[str, dict[str, Any]]:
    """Returns `before` and `after` for an event's detail, with only the fields that differ."""
    names = [name for name in after if before[name] != after[name]]
    return {"before": {n: before[n] for n in names}, "after": {n: after[n] for n in names}}


def message(before: Values, after: Values) -> str:
    """Returns the text for the History page."""
    sentences = []
    for name, new in differences(before, after)["after"].items():
        old, label = before[name], name.replace("_", " ")
        if not isinstance(new, list):
            sentences.append(f"Changed {label} from {_spelled(old)} to {_spelled(new)}.")
            continue
        if added := [item for item in new if item not in old]:
            sentences.append(f"Added to {label}: {_listed(added)}.")
        if removed := [item for item in old if item not in new]:
            sentences.append(f"Removed from {label}: {_listed(removed)}.")
    return " ".join(sentences) or NOTHING


def _spelled(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "empty" if value in (None, "") else f"“{value}”"


def _listed(items: list[Any]) -> str:
    more = f"; and {len(items) - _LISTED} more" * (len(items) > _LISTED)
    return "; ".join(map(str, items[:_LISTED])) + more
