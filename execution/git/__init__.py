"""The two ways to the shell's git from outside a script: `POST W/git` and `ws:git`."""
