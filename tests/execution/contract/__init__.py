"""One suite for every way to run a container."""

# The first three run as root. The others are a plain wheel install, run by an ordinary user.
SETUPS = [
    "docker-fuse",
    "bubblewrap-fuse",
    "bubblewrap-copy",
    "bubblewrap-copy-nobody",
    "docker-copy-nobody",
]
