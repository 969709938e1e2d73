"""Changing policies and secrets. Each function takes an actor, checks, acts and audits."""
