"""Interpreters in killable processes, which can reach nothing but the host's calls.

An isolate is a process with one socket. The draft stays in the worker, which answers file calls
from it, checks every argument, and watches time and memory. The isolate never has the store, so
killing it at any moment leaves a draft that can be committed. This package does not import Django.
"""
