"""Git's subcommands. Importing a module enters its commands in the table."""
