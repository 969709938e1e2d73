"""Git over an isolate's file and network calls.

The router imports `options`, `needs` and `suitability` in every server process, so those and
whatever they import stay free of dulwich.
"""
