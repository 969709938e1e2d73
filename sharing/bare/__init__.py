"""Bare repositories. A pack is untrusted and can unpack to any size, so the work on it is done by a
process of its own, which has limits and does not load Django."""
