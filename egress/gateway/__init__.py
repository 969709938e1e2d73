"""The proxy through which all of a sandbox's traffic passes.

`server` is handed each socket, and `connection` reads requests or a tunnel from it. Each of those
is judged and audited in `attempts`, connected in `dialling`, and carried by `exchange` or `relay`.
"""
