"""E2B's API, as a translation onto the services below. A sandbox is a workspace.

`addresses` recognises its requests, `api` speaks its protocols, and `services` keeps the little
that a workspace lacks, such as being paused.
"""
