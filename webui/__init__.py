"""The web UI: Django templates and a few JavaScript modules, which are served with no build step.

Start at `urls`. Each of the `views` is declared with `gate.page`, and calls the same services as
the API. `render` turns untrusted content into HTML, and `review` searches the audit log.
"""
