"""A quick test of whether a search could match, for the shell and for its host."""

# These letters beyond ASCII match an ASCII letter when case is ignored.
_LOOKALIKES = {b"i": ("\u0130", "\u0131"), b"k": ("\u212a",), b"s": ("\u017f",)}


def may_contain(literal: bytes, ignore_case: bool, data: bytes) -> bool:
    if not ignore_case:
        return literal in data
    literal = literal.lower()
    if not literal.isascii() or literal in data.lower():
        return True
    others = (c.encode() for letter, like in _LOOKALIKES.items() if letter in literal for c in like)
    # A search for one byte is quicker, and rules out most data.
    return any(other[-1:] in data and other in data for other in others)
