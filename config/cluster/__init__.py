"""What a node does as one of several: forwarding requests, keeping its lease, and draining."""
