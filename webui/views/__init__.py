"""Each view parses, calls services and renders."""
