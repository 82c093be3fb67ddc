import numpy as np

from edge_app.outputs.records import evidence
from tests.edge_app.outputs.records.books import Books, noise


def test_a_review_keeps_both_masks_and_draws_its_defects(tmp_path):
    with Books(tmp_path) as books:
        books.add("REVIEW", pixels=noise(0, (32, 45)))
    kept = books.history.evidence(1, "top")
    assert (kept.mask().sum(), kept.mask("flagged").sum()) == (60, 192)
    plain = kept.picture(overlay=False)
    assert (kept.picture() == plain)[25:].all()
    assert (kept.picture(marks="flagged") != plain)[25:].any()


def test_a_stopped_strip_keeps_each_picture_that_shows_something_else(tmp_path):
    stained, elsewhere = noise(3), (30, 20, 2, 2)
    stained[20:28, 30:38] -= 20
    with Books(tmp_path) as books:
        for pixels, box in (
            (noise(0), (8, 4, 6, 10)),
            (noise(1), (9, 4, 6, 11)),
            (noise(2) + 10, (8, 4, 6, 10)),  # the light flickers
            (stained, (8, 4, 6, 10)),
            (stained, elsewhere),
            (stained, (8, 4, 6, 10)),
        ):
            books.add("REJECT", pixels=pixels, box=box, line_stopped=True)
        books.add("REJECT", pixels=stained)
    records = [books.history.record(number) for number in range(1, 8)]
    assert [record.repeats for record in records] == [None, 1, 1, None, None, 5, None]
    assert [r.pictures["top"] for r in records] == [
        "repeat" if r.repeats else "kept" for r in records
    ]
    waiting, queue = books.history.queue()
    assert (waiting, [record.outcome.sequence for record in queue]) == (4, [1, 4, 5, 7])


def test_a_burst_of_very_large_frames_waits_and_what_cannot_is_an_alarm(tmp_path):
    pixels = np.zeros((4096, 8192), np.uint8)
    with Books(tmp_path) as books:
        for _ in range(evidence._LEAST_WAITING):
            books.add("REJECT", pixels=pixels, classes=())
        assert len(books.evidence._waiting) == 16 and not books.evidence.fault
        books.add("REJECT", pixels=pixels, classes=())
        assert "1 have none" in books.evidence.fault
        books.steady += 61
        assert not books.evidence.fault
        books.evidence._waiting.clear()  # encoding them would take too long


def test_pictures_wait_for_inspection_only_while_verdicts_are_near_their_deadline(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(evidence, "_BATCH_BYTES", 1)

    def pause(books, waited):
        for _ in range(2):
            books.add("REJECT", pixels=noise(0), waited=waited)
        books.evidence.write()
        return books.evidence.period

    with Books(tmp_path) as books:
        assert pause(books, waited=0.4) == 0
        assert pause(books, waited=0.6) > 0
        books.steady += 2
        assert pause(books, waited=0.4) == 0


def test_frames_that_come_faster_than_they_can_be_compressed_are_saved_as_they_are(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(evidence, "_SHARE_SECONDS", 0)
    with Books(tmp_path) as books:
        for seconds in (0, 0, 60):
            books.steady += seconds
            books.add("REJECT", pixels=noise(0))
            books.write()
    kept = [books.history.evidence(number, "top") for number in (1, 2, 3)]
    assert [len(one.frame) < noise(0).nbytes for one in kept] == [True, False, True]
    assert all((one.pixels() == noise(0)).all() for one in kept)
