"""Mounts, which put a folder, a storage prefix, a git repository or the skills into a workspace.

A mount's contents are ordinary revisions. So no backend needs a second way to read, and a source
that is down does not affect what is loaded. Start at `services.mounts`. `loading` reads one of the
`sources` into the store, and `write_back` sends changes the other way.
"""
