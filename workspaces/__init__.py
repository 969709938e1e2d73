"""Teams, tokens, workspaces and their files."""
