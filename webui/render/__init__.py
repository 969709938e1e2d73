"""Turns untrusted files, diffs and output into HTML in which they stay text."""
