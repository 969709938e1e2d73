"""One process per container: its mounts, its runtime, and the flow of changes in and out."""
