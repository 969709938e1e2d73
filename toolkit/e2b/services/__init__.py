"""What sandboxes do, in terms of workspaces, executions and templates."""
