"""Logs, metrics and spans, for any layer. No Django, and no library until one is turned on."""
