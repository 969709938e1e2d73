from django.conf import settings

from operations import health
from workspaces.store import locks


def test_probes_are_logged_only_when_a_ready_server_stops_being_so(db, client, caplog, monkeypatch):
    def probes():
        return {client.get("/healthz").status_code for _ in range(3)}

    monkeypatch.setattr(health, "_was_ready", False)
    monkeypatch.setenv("CELERY_BROKER_WRITE_URL", "memory://localhost")
    assert (probes(), caplog.messages) == ({503}, [])
    assert "worker is not running" in client.get("/healthz").json()["error"]["message"]
    with locks.held(settings.WORKER_LOCK), locks.held(settings.GATEWAY_LOCK):
        assert (probes(), caplog.messages) == ({200}, [])

    assert probes() == {503}
    assert caplog.messages == ["The server is no longer ready. The worker is not running."]
