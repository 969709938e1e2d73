"""Logs, metrics and spans for any layer. It imports no library until one is turned on."""
