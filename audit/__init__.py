"""Append-only events, in one keyed hash chain for each team."""
