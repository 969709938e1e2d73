"""The `deskhand` command. Nothing in this package imports Django."""
