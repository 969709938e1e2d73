"""System files: all that a container has outside the workspace's stored files, kept as layers.

The runtime says which paths differ from what the container started with, and a helper inside
(`inside.system`) reads them. So one way serves every runtime, whether or not the server is root.
`computerd.saving` writes what has changed (`changes`) as a layer (`layers`), in a folder (`spool`)
from which the server takes it. The next container has those layers between its image and its own
writes (`overlay`, `docker_images`).
"""
