"""One server with everything on. The last test stops it."""

import json
import secrets

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.collector import Collector
from tests.harness.server import checked
from tests.harness.waiting import eventually

pytestmark = pytest.mark.container

SCRAPER = "scraper-" + secrets.token_hex(8)
CALLER_SPAN = "00f067aa0ba902b7"
EXEC = "/api/v1/workspaces/{workspace}/exec"
TO_COMMIT = ["queue", "task", "backend", "commit"]


@pytest.fixture(scope="module")
def collector():
    with Collector() as started:
        yield started


@pytest.fixture(scope="module")
def watched(make_server, collector):
    on = {"log_format": "json", "log_level": "debug", "access_log": True, "metrics_token": SCRAPER}
    made = make_server("bubblewrap-fuse", **on)
    made.environment |= {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_EXPORTER_OTLP_TIMEOUT": "3600",
        "OTEL_BSP_SCHEDULE_DELAY": "20",
        "OTEL_SERVICE_NAME": "ours",
        "NO_PROXY": "127.0.0.1",
    }
    with made:
        yield made


@pytest.fixture(scope="module")
def workspace(watched):
    return watched.workspace()


@pytest.fixture
def trace():
    return secrets.token_hex(16)


def within(trace):
    return {"traceparent": f"00-{trace}-{CALLER_SPAN}-01", "X-Request-Id": f"for-{trace}"}


def run(workspace, trace, source, **fields):
    body = {"source": source, "backend": "shell", **fields}
    return checked(workspace.api.post(f"{workspace.url}/exec", json=body, headers=within(trace)))


def call_tool(server, path, trace, name, /, **arguments):
    params = {"name": name, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = within(trace) | {"Accept": "application/json, text/event-stream"}
    server.api.post(f"{server.url}/mcp/{path}", json=message, headers=headers).raise_for_status()


def traced(collector, trace, names):
    def whole():
        line = collector.line_to(trace, names[-1])
        return line if line and line[0].parent == CALLER_SPAN else None

    line = eventually(whole)
    assert [span.name for span in line] == names
    return line


def scrape(server):
    return server.client(SCRAPER).get(f"{server.url}/metrics").raise_for_status().text


def measured(server, name, **labels):
    return sum(
        sample.value
        for family in text_string_to_metric_families(scrape(server))
        for sample in family.samples
        if sample.name == f"deskhand_{name}" and labels.items() <= sample.labels.items()
    )


def logged(server, **fields):
    """Every whole line must be JSON, once `serve` has had its say on stdout."""
    lines = server.log.partition("is ready at")[2].split("\n")[1:-1]
    return [line for line in map(json.loads, lines) if fields.items() <= line.items()]


@pytest.mark.parametrize("backend", ["shell", "container"])
def test_one_trace_runs_from_the_request_to_the_commit(workspace, collector, trace, backend):
    result = run(workspace, trace, f"env | tee {backend}", backend=backend)
    request, _, task, ran, _ = traced(collector, trace, [f"POST {EXEC}", *TO_COMMIT])

    assert request.attributes["http.response.status_code"] == 200
    assert request.attributes["deskhand.request_id"] == f"for-{trace}"
    assert (task.attributes["service.name"], task.attributes["deskhand.process"]) == (
        "ours",
        "worker",
    )
    assert task.attributes["deskhand.execution"] == result["id"]
    assert task.attributes["deskhand.revision"] == result["revision"]
    assert ran.attributes["deskhand.backend"] == backend
    for name in ("OTEL_", "PROMETHEUS_", "DESKHAND_LOG", SCRAPER):
        assert name not in result["stdout"]


def test_an_upload_is_traced_to_its_commit(workspace, collector, trace):
    checked(workspace.api.put(workspace.file_url("up"), content=b"x", headers=within(trace)))

    traced(collector, trace, ["PUT /api/v1/workspaces/{workspace}/files/{path}", "commit"])


def test_a_trace_runs_through_mcp_and_code_mode(watched, workspace, collector, trace):
    code = "await codemode.exec({command: 'echo x >mcp', backend: 'shell'})"
    call_tool(watched, f"{workspace.name}/code", trace, "code", code=code)

    outer = ["POST /mcp/{workspace}", "tool code", "queue", "task", "backend"]
    traced(collector, trace, outer + TO_COMMIT)


def test_a_failure_is_marked_by_its_code_alone(workspace, collector, trace):
    run(workspace, trace, "true", cwd="missing")
    task = traced(collector, trace, [f"POST {EXEC}", "queue", "task"])[-1]

    assert (task.has_failed, task.attributes["error.type"]) == (True, "ENOENT")


def test_the_access_log_ties_a_request_to_its_trace(watched, workspace, trace):
    run(workspace, trace, "true")
    (line,) = eventually(lambda: logged(watched, logger="access", request_id=f"for-{trace}"))

    assert (line["process"], line["level"], line["trace_id"]) == ("web", "info", trace)
    assert (line["method"], line["route"], line["status"]) == ("POST", EXEC, 200)


def test_metrics_need_their_own_token(watched):
    for token in (None, "wrong", SCRAPER[:-1], watched.admin_token):
        assert watched.client(token).get(f"{watched.url}/metrics").status_code == 401
    assert watched.client(SCRAPER).get("/workspaces").status_code == 401


def test_metrics_cover_every_process(watched, workspace, trace):
    workspace.sh("true", backend="container")
    run(workspace, trace, "curl http://denied.test/; exit 3")
    watched.api.request("PURGE", "/nowhere")

    assert measured(watched, "http_requests_total", route=EXEC, status="200") >= 2
    assert measured(watched, "http_requests_total", route="unmatched", method="_OTHER") == 1
    assert measured(watched, "http_request_seconds_count", route=EXEC) >= 2
    assert eventually(lambda: measured(watched, "executions_total", status="failed"))
    assert measured(watched, "execution_queue_seconds_count", backend="shell")
    assert measured(watched, "execution_seconds_count", backend="container")
    assert measured(watched, "egress_requests_total", verdict="denied") == 1
    assert (measured(watched, "containers"), measured(watched, "workspaces")) == (1, 1)
    assert 0 < measured(watched, "disk_free_bytes") < measured(watched, "disk_size_bytes")
    for process in ("serve", "web", "worker", "gateway"):
        assert measured(watched, "process_resident_bytes", process=process)


def test_nothing_private_is_logged_counted_or_traced(watched, workspace, collector, trace):
    word = "private" + secrets.token_hex(8)
    workspace.write(word, word)
    link = checked(workspace.post("/assets", path=word))["url"]
    watched.client(None).get(link, params={word: word}).raise_for_status()
    watched.client(None).post(f"{link}x")
    watched.client(word).get(f"/{word}", headers={"traceparent": word, "Cookie": f"a={word}"})
    call_tool(watched, workspace.name, trace, word, path=word)
    call_tool(watched, workspace.name, trace, "read", path=f"{word}/x")
    run(workspace, trace, f"curl http://{word}.test/?{word} >out", env={"A": word}, stdin=word)
    traced(collector, trace, [f"POST {EXEC}", *TO_COMMIT])

    told = watched.log + scrape(watched) + collector.received.decode("latin-1")
    for secret in (word, link.split("/")[4], watched.admin_token, SCRAPER):
        assert secret not in told
    assert workspace.name not in scrape(watched)


def test_totals_and_a_lost_tasks_origin_outlive_the_processes(watched, workspace, collector, trace):
    before = measured(watched, "execution_queue_seconds_count")
    files = set(watched.data.glob("run/metrics/*.lock"))
    for worker in watched.processes("deskhand-worker"):
        worker.suspend()
    name = run(workspace, trace, "echo x >again", wait=False)["id"]
    broken = run(workspace, trace[::-1], "true", wait=False)["id"]
    assert measured(watched, "executions_active", status="queued") == 2
    for path in watched.data.glob("workspaces/*/executions/*.request"):
        if trace[::-1] in (whole := path.read_text()):
            path.write_text(whole.splitlines()[0] + "\n")  # So that the worker logs a failure.
    eventually(lambda: collector.line_to(trace, f"POST {EXEC}"))
    for process in ("redis-server", "deskhand-worker", "deskhand-web"):
        watched.kill(process)

    assert workspace.outcome(name)["status"] == "completed"
    traced(collector, trace, [f"POST {EXEC}", *TO_COMMIT])
    (line,) = eventually(lambda: logged(watched, execution=broken))
    assert (line["process"], line["request_id"]) == ("worker", f"for-{trace[::-1]}")
    assert (line["trace_id"], "Traceback" in line["exception"]) == (trace[::-1], True)
    assert logged(watched, process="serve", level="error")
    assert measured(watched, "execution_queue_seconds_count") == before + 2
    assert set(watched.data.glob("run/metrics/*.lock")) == files


def test_a_collector_that_hangs_holds_up_nothing(watched, workspace, collector, trace):
    collector.is_stuck = True
    run(workspace, trace, "true")
    assert collector.was_kept_waiting.wait(60)

    assert run(workspace, trace, "true")["status"] == "completed"
    watched.stop()
    assert watched.process.returncode == 0
    assert "did not stop" not in watched.log
