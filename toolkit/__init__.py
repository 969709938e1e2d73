"""Tools for models. Each is defined once, and served by REST, by MCP and inside Code Mode."""
