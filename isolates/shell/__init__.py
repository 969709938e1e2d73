"""The shell isolate: bashkit for the language, and commands that are checked against GNU's."""
