"""What can be done. Each function takes an actor, checks permission, acts, and audits."""
