"""What a workspace hands to the outside: artifacts (hosted git repositories) and assets (links).

Start at `services`. `api` serves token holders, `public` serves git clients and links, and
sandboxes come in through `modules` and `internal`. `hosting` runs `bare`, which does git's work.
"""
