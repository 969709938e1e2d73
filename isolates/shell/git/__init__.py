"""Git over an isolate's file and network calls."""
