"""Running the server: its commands, processes, backups and metrics.

Start at `management/commands/serve.py`, which prepares the `installation` and supervises the rest.
"""
