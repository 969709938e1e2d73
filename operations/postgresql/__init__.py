"""Django's PostgreSQL backend, with connections that threads share."""
