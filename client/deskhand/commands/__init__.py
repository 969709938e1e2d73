"""The commands that are clients of the API. `deskhand.cli` has their table."""
