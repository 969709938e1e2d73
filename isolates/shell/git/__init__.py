"""The shell's git.

It runs inside the shell's isolate, so it has that process's limits and system call filter, and it
sees the draft through the same calls to the host. The API's git endpoint and `ws:git` only run it.

dulwich supplies the objects, packs, ignore and attribute patterns, and the network protocol. Its
repositories, refs and work trees need host files, which the isolate cannot open. Its diffs, merges
and output are not git's byte for byte, as ours must be.
"""
