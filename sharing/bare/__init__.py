"""Bare repositories, in a process of their own with limits: packs are untrusted. No Django."""
