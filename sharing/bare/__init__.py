"""Bare repositories. A pack is untrusted and can unpack to any size, so the work on it is done by a
process of its own, which has limits and does not load Django."""

MOST_PACK_FILES = 80  # A repository with more is repacked. Each pack has an index too.
