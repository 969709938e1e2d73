"""`deskhand mount`: a workspace as a local folder. Only `operations` and `session` need pyfuse3."""
