"""Tools for models. Each is defined once, and served by REST (`api`), MCP (`mcp`) and Code Mode
(`codemode`), which all call it through `catalog.call`.

To add a tool, write one function with `@tool` in the module of `toolkit/tools/` that fits its
subject. `tools/publishing.py` is the shortest example.
"""
