import json
import os
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from edge_app.outputs.records import recorder, tallies
from edge_app.outputs.records.database import RECORDS, Database
from edge_app.outputs.records.history import History
from edge_app.outputs.records.reviews import Decision
from edge_app.outputs.records.summary import summarise
from tests.edge_app.outputs.records.books import Books, format_1, noise


def contents(history):
    picture = history.evidence(2, "camera").picture().tobytes()
    return history.rejects(), history.outcome(1), history.events(), summarise(history), picture


def test_format_1_reads_the_same_before_during_and_after_its_migration(tmp_path, monkeypatch):
    history = History(format_1(tmp_path))
    files = {file: file.read_bytes() for file in tmp_path.glob("*.sqlite")}
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)  # root may write in any folder
        before = contents(history)
        assert set(tmp_path.iterdir()) == set(files)
    assert contents(history) == before
    assert all(file.read_bytes() == content for file, content in files.items())
    (reject,) = before[0]
    assert (reject["product"], reject["part_id"], reject["ok"]) == ("default", "old-2", False)
    assert reject["views"][0]["picture"] == "kept" and before[3]["yield"] == 0.5

    monkeypatch.setattr(tallies, "_SLICE", 1)
    with Books(tmp_path) as books:
        for untallied in (1, 0):
            with books.files[0].transaction() as connection:
                tallies.tally_older(connection)
                assert tallies.progress(connection) == (untallied, 0)
            assert contents(history) == before


def test_an_old_result_can_be_reviewed_before_it_is_tallied(tmp_path):
    with Books(format_1(tmp_path)) as books:
        books.reviews.decide(2, Decision.GOOD, "ana")
        before = summarise(books.history)
        books.run()
        assert summarise(books.history) == before
    assert before["reviews"]["overruled"] == 1 and before["outcomes"] == 2


def test_a_further_step_needs_no_other_code(tmp_path):
    step = "CREATE TABLE sheets (id TEXT); ALTER TABLE results ADD metres REAL DEFAULT 1.5;"
    later = Database(RECORDS.file, (*RECORDS.steps, step))
    query = "SELECT sum(metres), (SELECT count(*) FROM sheets) FROM results"
    with later.reading(format_1(tmp_path)) as connection:
        assert tuple(connection.execute(query).fetchone()) == (3, 0)
    with closing(later.write(tmp_path)) as connection:
        assert connection.execute(query).fetchone() == (3, 0)


def test_a_step_that_fails_leaves_the_file_as_it_was(tmp_path):
    broken = Database(RECORDS.file, (RECORDS.steps[0], RECORDS.steps[1] + "NONSENSE;"))
    with pytest.raises(sqlite3.Error):
        broken.write(format_1(tmp_path))
    with Books(tmp_path) as books:
        books.add()
    assert books.numbers() == [1, 2, 3]


def test_history_gives_back_the_outcome_that_was_recorded(tmp_path):
    ids = {"product": "tile", "part_id": "p", "coil_id": "c", "batch_id": "b"}
    with Books(tmp_path) as books:
        outcomes = [
            books.add("REVIEW", cameras=("top", "side"), in_doubt=True, shadow=True, **ids),
            books.add("NOT_INSPECTED", line_stopped=True),
        ]
    for outcome in outcomes:
        again = books.history.record(outcome.sequence).outcome
        assert json.dumps(again.to_json()) == json.dumps(outcome.to_json())


def delete(pattern):
    return lambda folder: [file.unlink() for file in list(folder.glob(pattern))]


def replace(folder, move=shutil.move):
    for file in format_1(folder.with_name("backup")).iterdir():
        move(file, folder / file.name)


def replace_by_another_station(folder):
    with Books(folder.with_name("other")) as other:
        for _ in range(20):
            other.add()
    shutil.move(other.history.folder / "records.sqlite", folder / "records.sqlite")
    (folder / "evidence.sqlite").unlink()


@pytest.mark.parametrize(
    "harm",
    [
        delete("*.sqlite*"),
        delete("*.sqlite"),
        delete("*-wal"),
        delete("*.sqlite-*"),
        shutil.rmtree,
        replace,
        lambda folder: replace(folder, shutil.copyfile),
        replace_by_another_station,
        lambda folder: [os.truncate(file, 0) for file in folder.glob("*.sqlite")],
    ],
)
def test_no_later_result_is_lost_with_the_files(tmp_path, harm):
    with Books(tmp_path / "data") as books:
        for _ in range(4):
            books.add("REJECT", pixels=noise(0, (128, 192)))
        books.write()
        for file in books.files:  # so that the log does not hold all there is
            with file.transaction() as connection:
                connection.executescript("PRAGMA wal_checkpoint(TRUNCATE)")
        books.add()
        books.write()
        harm(tmp_path / "data")
        books.add("REJECT", pixels=noise(1), part_id="later")
        for writer in (books.recorder, books.evidence) * 2:
            with suppress(OSError, sqlite3.Error):  # as its thread would try again
                writer.write()
        assert "records.sqlite" in books.recorder.fault
        assert "evidence.sqlite" in books.evidence.fault
    history = books.history
    assert history.outcome(6)["part_id"] == "later"
    assert (history.evidence(6, "top").pixels() == noise(1)).all()
    lost = [n for gap in history.gaps() for n in range(gap["first"], gap["last"] + 1)]
    assert sorted(books.numbers() + lost) == [1, 2, 3, 4, 5, 6]
    assert {gap["cause"] for gap in history.gaps()} <= {recorder.FILE_LOST}
    assert books.details("damaged-file")


def test_a_backup_or_a_checkpoint_by_another_program_is_no_alarm(tmp_path):
    with Books(tmp_path) as books:
        books.add()
        books.write()
        with closing(sqlite3.connect(tmp_path / "records.sqlite")) as other:
            other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        books.add()
    assert books.numbers() == [1, 2] and not books.recorder.fault


def test_outcomes_that_the_sink_missed_are_gaps_and_events(tmp_path):
    with Books(tmp_path) as books:
        books.add()
        books.sequence += 2
        books.add()
        books.recorder.end_at(7)
    gaps = [(gap["first"], gap["last"], gap["cause"]) for gap in books.history.gaps()]
    assert gaps == [(2, 3, recorder.OVERFLOW), (5, 7, recorder.OVERFLOW)]
    assert len(books.details("gap")) == 2 and "gap" in books.history.why_missing(6)


def test_a_start_that_follows_no_stop_tells_of_a_kill(tmp_path):
    for events in (["start", "stop"], ["start"], ["start", "stop"], []):
        with Books(tmp_path) as books:
            for kind in events:
                books.event(kind, "station", "")
    kinds = [event["kind"] for event in books.history.events(oldest_first=True)]
    assert kinds == ["start", "stop", "start", "kill", "start", "stop"]
    for _ in range(2):
        with Books(tmp_path / "so long ago that retention took its start") as books:
            books.add()
    assert len(books.details("kill")) == 1
