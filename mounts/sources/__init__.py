"""Reading each kind of source, and writing to storage. Every name in one is untrusted."""
