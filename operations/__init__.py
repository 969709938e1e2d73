"""Running the server: its commands, processes, backups and metrics."""
