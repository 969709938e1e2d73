"""What every process shares: paths, errors and frames. It uses only the standard library.

The package is copied into each container, where the agent imports `frames` under Python 3.8.
"""
