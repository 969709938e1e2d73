"""What an operator provides to workspaces: mount sources, mounts and skills."""
