"""Real servers and engines, for tests and benchmarks."""
