"""The audit log: append-only events, in one keyed hash chain for each team.

`chain.record` appends an event, `checkpoints` signs the chain's end, and `verification` checks it.
"""
