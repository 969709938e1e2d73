"""What all processes share: paths, errors, frames and safe writes. It needs no other package.

The package is copied into each container, where the agent imports `frames` under Python 3.8.
"""
