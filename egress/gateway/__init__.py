"""The proxy through which all of a sandbox's traffic passes."""
