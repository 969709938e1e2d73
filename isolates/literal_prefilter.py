"""A quick test of whether a search could match, for the shell and for its host."""

# Letters beyond ASCII that match one of it when case is ignored.
_LOOKALIKES = {b"i": ("\u0130", "\u0131"), b"k": ("\u212a",), b"s": ("\u017f",)}


def may_hold(needle: bytes, ignore_case: bool, data: bytes) -> bool:
    if not ignore_case:
        return needle in data
    needle = needle.lower()
    if not needle.isascii() or needle in data.lower():
        return True
    others = (c.encode() for letter, like in _LOOKALIKES.items() if letter in needle for c in like)
    return any(other[-1:] in data and other in data for other in others)  # One byte is quicker.
