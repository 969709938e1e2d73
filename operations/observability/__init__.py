"""Turning on metrics and tracing, watching requests, and /metrics."""
