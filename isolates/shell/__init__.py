"""The shell isolate: bashkit for the language, and commands that are checked against GNU's.

bashkit is pinned exactly, as Deno is, because the guards against its faults were measured on one
release. Run the differential tests before you change a pin.
"""
