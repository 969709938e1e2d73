"""The parts of `curl`: what its options ask for, and one request through the gateway."""
