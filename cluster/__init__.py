"""Homes and replicas. On one machine none of it is used. docs/cluster.md describes it."""
