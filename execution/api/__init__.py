"""The REST API for executions and containers."""
