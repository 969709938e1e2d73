"""Commands: their records, the workers that run them, and the backends they run on."""
