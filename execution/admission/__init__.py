"""Admission control. `running` limits executions, `containers` limits containers, and `memory`
keeps a reserve for the server."""
