from types import SimpleNamespace

import pytest

from edge_app.outputs.records import retention
from edge_app.outputs.records.coils import rows
from edge_app.outputs.records.reviews import Decision
from edge_app.outputs.records.summary import summarise
from edge_app.station.coils.coil_map import CoilRecord
from edge_app.station.coils.joining import CoilDefect, Part
from tests.edge_app.outputs.records.books import DAY, START, Books, noise

YEAR = 365 * DAY


def fill(books, count=3):
    for seed in range(count):
        books.add("REJECT", pixels=noise(seed, (100, 200)))
    books.event("profile", "ana", "")
    books.run()


def pictures(books):
    return {n: books.history.record(n).pictures["top"] for n in books.numbers()}


@pytest.mark.parametrize("jump", [YEAR, -YEAR])
@pytest.mark.parametrize("restart", [False, True])
def test_a_jump_of_the_clock_removes_nothing(tmp_path, jump, restart):
    with Books(tmp_path) as books:
        fill(books)
        books.run(DAY)
        if not restart:
            books.wall += jump
            books.run(12)
    with Books(tmp_path, START + DAY + jump) as books:
        books.add("REJECT", pixels=noise(0))
        books.run(30 * DAY)
        books.wall -= jump
        books.run(30 * DAY)
    assert pictures(books) == dict.fromkeys([1, 2, 3, 4], "kept")
    assert books.details("profile") and books.details("clock") and not books.details("retention")


def test_records_age_whatever_time_they_bear_and_their_removal_is_told(tmp_path):
    with Books(tmp_path, START + YEAR, keep_days=10) as books:
        fill(books)
        books.wall = 60
        books.run(6 * DAY)
        books.add()
        books.run(DAY)
        books.run(4 * DAY)
        assert books.numbers() == [4] and not books.details("profile")
        (told,) = books.details("retention")
        assert "3 pictures up to number 3 by keep_days, 3 results up to number 3" in told
        assert "retention" in books.history.why_missing(2)
        assert summarise(books.history)["outcomes"] == 4 and books.history.queue() == (0, [])
        books.run(7 * DAY)
    assert books.numbers() == []


def test_the_time_that_a_station_was_off_counts_within_a_limit(tmp_path):
    with Books(tmp_path, keep_days=10) as books:
        fill(books)
        books.run(9.5 * DAY)
    with Books(tmp_path, START + 10.3 * DAY, keep_days=10) as books:
        books.add()
        books.run(60)
        assert books.numbers() == [1, 2, 3, 4]
        books.run(3600)
        books.run()
        assert books.numbers() == [4]


def test_reviewed_outcomes_outlast_the_others(tmp_path):
    with Books(tmp_path, keep_days=10) as books:
        fill(books)
        for number in (1, 2):
            books.reviews.decide(number, Decision.GOOD, "ana")
        books.reviews.undo(1, "ana")
        books.run(11 * DAY)
        assert pictures(books) == {2: "kept"} and books.history.rejects()[0]["review"]
        books.run(30 * DAY)
    assert not books.numbers() and not books.history.evidence(2, "top")
    assert not books.reviews.feed() and not summarise(books.history)["outcomes"]


@pytest.mark.parametrize("reviewed", [[2], range(1, 31)])
def test_the_quota_takes_unreviewed_pictures_first_but_leaves_room_for_new(tmp_path, reviewed):
    with Books(tmp_path) as books:
        fill(books, 40)
        books.add("REJECT")
    for number in reviewed:
        books.reviews.decide(number, Decision.GOOD, "ana")
    with Books(tmp_path, max_gb=400e-6) as books:
        books.run()
    found = pictures(books)
    assert (found[reviewed[-1]], found[1], found[40], found[41]) == (
        *("kept", "removed", "kept", "none"),
    )
    assert sum(file.stat().st_size for file in tmp_path.glob("*.sqlite")) <= 400_000
    waiting = [n for n, picture in found.items() if picture != "removed" and n not in reviewed]
    count, queue = books.history.queue(limit=50)
    assert (count, [record.outcome.sequence for record in queue]) == (len(waiting), waiting)
    assert "by max_gb" in books.details("retention")[0]


def test_coils_leave_with_their_defects_when_reviewed_outcomes_do_but_for_the_newest(tmp_path):
    pit = CoilDefect(0, 1, 0, 1, 1, 0.9, 100, {}, [Part(1, (0, 0, 1, 1), 0, 32, False, None)])
    pit.number = 1

    def kept():
        with books.files[0].transaction() as records:
            coils = [n for (n,) in records.execute("SELECT number FROM coils ORDER BY 1")]
            assert coils == [n for (n,) in records.execute("SELECT coil FROM coil_defects")]
        return coils

    with Books(tmp_path, keep_days=10) as books:
        for number in (1, 2, 3):
            record = CoilRecord(number, f"C{number}", START, last_sequence=books.add().sequence)
            with books.files[0].transaction() as records:
                rows.save_coil(records, record, {})
                rows.save_defects(records, number, "top", {1: pit})
            books.run(DAY)
            books.run(11 * DAY)
        assert (books.numbers(), kept()) == ([], [1, 2, 3])
        books.run(8 * DAY)
        assert kept() == [2, 3]
        books.run(100 * DAY)
        assert kept() == [3]


def test_the_quota_holds_in_a_flood_and_an_old_backlog_goes_at_leisure(tmp_path, monkeypatch):
    """Each spell has time for one step, which at first removes fewer pictures than come."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    clock.sleep = lambda _: setattr(clock, "now", clock.now + 1)
    monkeypatch.setattr(retention, "time", clock)

    def spell(books, count):
        for _ in range(count):
            books.add("REJECT", pixels=noise(0, (100, 200)))
        books.write()
        books.retention.write()
        return books.retention.period

    with Books(tmp_path, max_gb=0.0005) as books:
        assert spell(books, 60) > 0 and spell(books, 0) > 0
        pauses = [spell(books, 20) for _ in range(8)]
        assert pauses[0] == 0
        assert list(pictures(books).values()).count("kept") < 100
        books.run()
        assert spell(books, 0) > 0
