"""The server's part in keeping system files. `computerd.system` has the container's part.

`publishing` takes a container's saves out of its spool, into storage (`blobs`) and the database.
`stacks` gives them to the next container, a fork or a template, and `collecting` frees the rest.
"""
