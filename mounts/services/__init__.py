"""The services. Each takes an actor, checks permission, acts and writes an event."""
