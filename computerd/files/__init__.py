"""/workspace: how it is mounted, and how changes get in and out of it."""
