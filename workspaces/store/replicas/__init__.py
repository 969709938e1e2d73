"""A workspace's folder as a chain of immutable parts. docs/store-format.md specifies them."""
