"""The web UI: Django templates and a few JavaScript modules, which are served with no build step.

Start at `views`. Each declares its path and action with `gate.page`, and calls the same services as
the API. `render` turns untrusted content into HTML, and `review` searches the audit log.
"""
