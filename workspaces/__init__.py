"""Teams, tokens, workspaces, and their files and history.

Start at `access`, which every service runs inside, and follow a write from `api/files.py` through
`services/uploads.py` to `store/`. `placement` and `hooks` are the ways up to higher apps.
"""
