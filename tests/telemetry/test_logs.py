import json
import logging
import os
import subprocess
import sys
from contextvars import copy_context

import pytest

from telemetry import context, logs


@pytest.mark.parametrize("formatter", [logs.Text(), logs.Json()])
@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("Bearer dh_" + "a-_" * 14 + " came", "Bearer [hidden] came"),
        ("x_dha_" + "a" * 43, "x_[hidden]"),
        ("Error: /assets/" + "a.b" * 20 + "/f.png", "Error: /assets/[hidden]"),
        ("redis://:p@ss@host:1/0", "redis://[hidden]@host:1/0"),
        ("'https://a.test/b?Signature=1&c=2' failed", "'https://a.test/b?[hidden]' failed"),
        ("Why? a=b in /assets/logo.png", "Why? a=b in /assets/logo.png"),
    ],
)
def test_secrets_are_hidden_in_messages_and_exceptions(formatter, said, shown):
    error = ValueError, ValueError(said), None
    record = logging.makeLogRecord({"msg": said, "exc_info": error, "levelname": "ERROR"})

    assert formatter.format(record).count(shown) == 2


def test_a_text_line_ends_with_the_request():
    record, request = logging.makeLogRecord({"name": "a", "msg": "b"}), copy_context()
    request.run(context.request_id.set, "r1")

    assert logs.Text().format(record).endswith(" a: b")
    assert request.run(logs.Text().format, record).endswith(" a: b [request_id=r1]")


def test_a_process_without_django_logs_even_its_crash_as_json():
    script = """
import threading, warnings
from telemetry import logs
logs.set_up("computerd")
warnings.warn("two\\nlines")
(thread := threading.Thread(target=lambda: 1 / 0)).start(), thread.join()
raise OSError("\\udcff")
"""
    environment = os.environ | {logs.FORMAT_VARIABLE: "json"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    warning, in_thread, crash = map(json.loads, done.stderr.splitlines())

    assert (warning["level"], warning["process"], done.returncode) == ("warning", "computerd", 1)
    assert "ZeroDivisionError" in in_thread["exception"]
    assert "OSError" in crash["exception"]
