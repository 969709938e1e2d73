"""The web UI: pages over the same services as the API."""
