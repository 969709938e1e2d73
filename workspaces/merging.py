"""The three-way merge of a person's edit with what others have stored meanwhile."""

from typing import Any


def merged(base: Any, edited: Any, stored: Any) -> Any:
    """Applies the change from `base` to `edited` onto `stored`, by key or by item if it can."""
    if edited == base:
        return stored
    if stored == base:
        return edited
    if all(isinstance(one, dict) for one in (base, edited, stored)):
        kept = {key: value for key, value in stored.items() if key in edited or key not in base}
        return kept | {k: v for k, v in edited.items() if k not in base or base[k] != v}
    if all(isinstance(one, list) for one in (base, edited, stored)):
        left = [item for item in stored if item in edited or item not in base]
        return left + [item for item in edited if item not in base and item not in stored]
    return edited
