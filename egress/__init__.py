"""What a sandbox may reach: policies, secrets, and the gateway that enforces them.

Start at `decision.decide`, which judges every request. `gateway` is the proxy that acts on its
verdicts, `loading` finds a workspace's policy, and `services` edits policies and secrets.
"""
