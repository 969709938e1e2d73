"""The agent: process 1 of the container. Standard library only, for Python 3.8 and later."""
