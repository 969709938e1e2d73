"""What a sandbox may reach: policies, secrets, and the gateway that enforces them."""
