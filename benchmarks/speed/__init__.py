"""Commands and file calls, beside plain disk and plain Docker."""
