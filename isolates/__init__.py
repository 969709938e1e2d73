"""Fresh interpreters in killable processes, whose only reach is calls to the host. No Django."""
