"""Deskhand as the sandbox of an agent framework. Each adapter needs an extra."""
