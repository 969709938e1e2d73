"""Untrusted files, diffs and output as HTML in which they stay text."""
