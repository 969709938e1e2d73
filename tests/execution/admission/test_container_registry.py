"""Counting containers while another process starts or clears one away."""

import os
from pathlib import Path

import pytest

from audit.models import Event
from computerd import client
from execution import backends, container_registry, housekeeping
from execution.admission import containers, local
from execution.container_registry import containers_folder, shared_name
from tests.webui.world import World
from workspaces.store import locks

pytestmark = pytest.mark.django_db


class Ended:
    """What a container leaves behind until the next sweep: its row, and its lock's file."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.folder = containers_folder() / shared_name(workspace, "container")
        self.folder.parent.mkdir(exist_ok=True)
        with locks.held(client.lock_path(self.folder)):
            container_registry.register(self.folder, workspace)
            assert self.counted() == (1, True)

    def counted(self):
        return containers.count(self.workspace.team_id), self.folder.name in local.running()


@pytest.fixture
def ended():
    yield Ended(World().workspace)
    housekeeping.sweep_containers()


def before(monkeypatch, owner, name, action):
    """Does `action` once, just before the next call."""
    original = getattr(owner, name)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.parametrize(
    "step", [(container_registry, "unregister"), (housekeeping, "remove_leftovers")]
)
def test_one_that_is_being_cleared_away_does_not_count(ended, monkeypatch, step):
    seen = []
    before(monkeypatch, *step, lambda: seen.append(ended.counted()))
    housekeeping.sweep_containers()

    assert seen == [(0, False)]


@pytest.mark.parametrize(
    "step", [(local, "ended"), (locks, "is_held"), (container_registry, "living")]
)
def test_one_that_is_cleared_away_during_a_count_does_not_count(ended, monkeypatch, step):
    before(monkeypatch, *step, housekeeping.sweep_containers)

    assert ended.counted() == (0, False)
    assert not client.lock_path(ended.folder).exists()


def test_one_that_is_cleared_away_before_it_is_entered_does_not_count(ended):
    housekeeping.sweep_containers()
    container_registry.register(ended.folder, ended.workspace)

    assert ended.counted() == (0, False)


def test_a_slot_that_comes_free_before_an_eviction_is_taken(ended, settings, monkeypatch):
    settings.MAX_CONTAINERS = 1
    running = locks.acquire(client.lock_path(ended.folder), wait=False)
    backend = backends.get("container")

    def end():
        os.close(running)
        housekeeping.sweep_containers()

    before(monkeypatch, containers, "_evict", end)
    containers.making_room(
        lambda: containers.acquire_slot(ended.workspace, backend, is_shared=False)
    )

    assert Event.objects.filter(action="container.end").count() == 1


@pytest.mark.parametrize(
    "overtaken", [lambda _: housekeeping.sweep_containers(), client.stop], ids=["sweep", "stop"]
)
def test_it_ends_once_whatever_a_sweep_overtakes(ended, monkeypatch, overtaken):
    before(monkeypatch, locks, "acquire", housekeeping.sweep_containers)
    overtaken(ended.folder)
    housekeeping.sweep_containers()

    assert Event.objects.filter(action="container.end").count() == 1
    assert list(ended.folder.parent.glob(f"{ended.folder.name}*")) == []


def test_its_lock_is_gone_before_a_stop_can_get_in(ended, monkeypatch):
    unlink, seen = Path.unlink, []

    def watched(path, **options):
        unlink(path, **options)
        if path.suffix == ".start":
            seen.append(client.lock_path(ended.folder).exists())

    monkeypatch.setattr(Path, "unlink", watched)
    housekeeping.sweep_containers()

    assert seen == [False]


def test_it_ends_once_when_two_sweeps_overlap(ended, monkeypatch):
    before(monkeypatch, housekeeping, "_sweep", housekeeping.sweep_containers)
    housekeeping.sweep_containers()

    assert Event.objects.filter(action="container.end").count() == 1


def test_a_stop_does_not_make_it_count(ended, monkeypatch):
    acquire, seen = locks.acquire, []

    def watched(path, **options):
        fd = acquire(path, **options)
        if path == client.lock_path(ended.folder):
            seen.append(locks.is_held(path))
        return fd

    monkeypatch.setattr(locks, "acquire", watched)
    client.stop(ended.folder)

    assert seen == [False]
