"""The operations that the API, the web UI, the admin and the command line all call.

Each takes an explicit actor, checks permission, acts, and writes an audit event.
"""
