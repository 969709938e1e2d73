import uuid

import pytest
from django.db import IntegrityError, connection, transaction

from audit import chain, checkpoints
from audit.models import Event
from audit.verification import teams, verify
from tests.audit.tampering import tamper


@pytest.fixture
def team(db, settings, tmp_path):
    settings.AUDIT_CHECKPOINT_DIR = tmp_path
    team_id = uuid.uuid4()
    for number in range(1, 6):
        chain.record(team_id, "someone", "file.read", target=f"/{number}\udcff\0", detail={"n": 1})
    checkpoints.advance(team_id)
    assert verify(team_id).ok
    return team_id


@pytest.mark.sqlite
def test_the_database_refuses_to_change_an_event(team):
    def replace():
        connection.cursor().execute("INSERT OR REPLACE INTO audit_event SELECT * FROM audit_event")

    for change in (lambda: Event.objects.update(actor="x"), Event.objects.all().delete, replace):
        with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
            change()


@pytest.mark.parametrize(
    "column", [field.column for field in Event._meta.fields if field.column not in ("id", "seq")]
)
def test_an_edit_of_any_column_is_found(team, column):
    value = {"time": "'2001-01-01 00:00:00'", "revision": "7", "outcome": "'a'"}.get(
        column, f"'{'a' * (16 if column == 'key_id' else 32)}'"
    )
    tamper(f"UPDATE audit_event SET {column} = {value} WHERE seq = 3")

    assert not verify(team).ok


@pytest.mark.parametrize(
    ("statements", "fault"),
    [
        (["DELETE FROM audit_event WHERE seq = 1"], "missing between 0 and 2"),
        (["DELETE FROM audit_event WHERE seq = 3"], "missing between 2 and 4"),
        (["DELETE FROM audit_event WHERE seq > 3"], "ends at 3"),
        pytest.param(
            ["UPDATE audit_event SET team_id = 'x' WHERE seq = 3"],
            "missing between 2 and 4",
            marks=pytest.mark.sqlite,
        ),
        (["DELETE FROM audit_event"], "ends at 0"),
        (["UPDATE audit_event SET id = id + 100 WHERE seq = 2"], "does not follow"),
        (
            [
                "UPDATE audit_event SET seq = 105 - seq WHERE seq IN (2, 3)",
                "UPDATE audit_event SET seq = seq - 100 WHERE seq > 100",
            ],
            "Event 2 does not follow",
        ),
    ],
)
def test_removed_and_reordered_events_are_found(team, statements, fault):
    tamper(*statements)

    assert fault in " ".join(verify(team).faults)
    assert team in teams()


def test_a_cut_tail_is_not_signed_over(team):
    tamper("DELETE FROM audit_event WHERE seq > 3")
    for _ in range(4):
        chain.record(team, "someone", "file.read")
    checkpoints.advance(team)

    assert verify(team).faults == ["Event 5 is not the one that the checkpoint signed."]


def test_a_checkpoint_cannot_be_moved_back_without_the_key(team, tmp_path):
    path = tmp_path / f"{team}.json"
    path.write_text(path.read_text().replace('"seq": 5', '"seq": 3'))
    checkpoints.advance(team)

    assert verify(team).faults == ["The checkpoint has a wrong signature."]


def test_events_made_with_another_key_are_found(team, settings):
    real, settings.AUDIT_KEY = settings.AUDIT_KEY, "guessed"
    chain.record(team, "forger", "file.read")
    settings.AUDIT_KEY = real

    assert verify(team).faults == ["Event 6 was signed with another key."]


def test_a_deleted_checkpoint_is_a_fault_until_an_operator_starts_over(team, tmp_path, settings):
    (tmp_path / f"{team}.json").unlink()
    checkpoints.advance(team)
    assert "checkpoint is missing" in verify(team).faults[0]
    settings.AUDIT_START_OVER = True
    checkpoints.advance(team)

    assert verify(team).ok


def test_a_checkpoint_that_cannot_be_written_leaves_no_file(settings, tmp_path):
    settings.AUDIT_CHECKPOINT_DIR = tmp_path
    (tmp_path / "taken.json").mkdir()

    with pytest.raises(IsADirectoryError):
        checkpoints.CheckpointStore().write("taken.json", b"{}")
    assert [path.name for path in tmp_path.iterdir()] == ["taken.json"]
