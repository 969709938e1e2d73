"""The whole installation as one tar file. docs/operations.md describes it."""

MANIFEST = "manifest.json"
FORMAT = 3
SQLITE, POSTGRESQL = "control.sqlite3", "control.pgdump"
