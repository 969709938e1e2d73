"""Each view parses, calls services and renders. `parts/tabs.html` gives each module its tab."""
