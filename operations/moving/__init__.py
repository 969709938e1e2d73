"""A single machine becoming the first node of a cluster. docs/cluster.md has the steps."""
