"""The REST API. A view parses, calls one service and renders."""
