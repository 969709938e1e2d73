"""Real servers, in network namespaces of the tests' own."""
