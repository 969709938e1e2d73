"""A single machine becoming the first node of a cluster. docs/operations.md has the steps."""
