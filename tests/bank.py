"""A job that moves money between accounts in SQLite, and a check of what it leaves."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from tests.archives import describe_tar
from tests.harness.server import Workspace

_ACCOUNTS_PER_MB = 1000
# It takes the journal mode, the size in MB, and transactions a second.
JOB = f"""
import random, sqlite3, sys, time
mode, accounts, rate = sys.argv[1], int(sys.argv[2]) * {_ACCOUNTS_PER_MB}, int(sys.argv[3])
db = sqlite3.connect("bank.db", isolation_level=None)
db.executescript(f"PRAGMA journal_mode={{mode}}; PRAGMA synchronous=OFF")
db.execute("PRAGMA wal_autocheckpoint=50")
is_new = not db.execute("SELECT name FROM sqlite_master").fetchall()
db.executescript(is_new * f'''
    BEGIN;
    CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance, filler);
    CREATE INDEX by_balance ON accounts (balance);
    WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {{accounts}})
    INSERT INTO accounts SELECT i, 0, randomblob(960) FROM n;
    CREATE TABLE done AS SELECT 0 AS count;
    COMMIT''')
open("/tmp/ready", "w").close()
due = time.monotonic()
while True:
    amount = random.randint(1, 1000)
    db.execute("BEGIN")
    for change in (amount, -amount):
        account = random.randint(1, accounts)
        db.execute("UPDATE accounts SET balance = balance + ? WHERE id = ?", (change, account))
    db.execute("UPDATE done SET count = count + 1")
    db.execute("COMMIT")
    due = max(due + 1 / rate, time.monotonic() - 0.1)
    time.sleep(max(due - time.monotonic(), 0))
"""


def start(workspace: Workspace, mode: str, megabytes: int, rate: int = 100) -> Any:
    script = (
        f'python3 -c "$S" {mode} {megabytes} {rate} & until [ -e /tmp/ready ]; do sleep 0.02; done'
    )
    return workspace.exec(script, env={"S": JOB})


def transactions(workspace, **params):
    return transactions_in(workspace.get("/archive", **params).raise_for_status().content)


def transactions_in(archive):
    """How many a revision holds. It fails unless the database there is sound."""
    with tempfile.TemporaryDirectory() as folder:
        for name, (_, _, data, _) in describe_tar(archive).items():
            if name.startswith("bank.db"):
                Path(folder, name).write_bytes(data)
        with closing(sqlite3.connect(Path(folder, "bank.db"))) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (0,)
            return db.execute("SELECT count FROM done").fetchone()[0]
