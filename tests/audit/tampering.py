from django.db import connection


def tamper(*statements):
    """Runs them as somebody who owns the database but not the key."""
    if connection.vendor == "sqlite":
        drops = [f"DROP TRIGGER IF EXISTS audit_event_no_{verb}" for verb in ("update", "delete")]
        statements = (*drops, *statements)
    else:
        role = "session_replication_role"
        statements = (f"SET {role} = replica", *statements, f"RESET {role}")
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
