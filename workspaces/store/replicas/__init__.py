"""A workspace's folder as a chain of immutable parts. docs/store-format.md specifies them.

Parts hold rows, and not pages. Collection, drafts and `VACUUM` then send nothing, and a pack of
contents is rarely written twice.
"""
