import os
import shutil
import sqlite3
import time
from itertools import islice

import cv2
import numpy as np
import pytest
from PIL import Image

from edge_app.sources import bookmark, inotify, watch
from edge_app.sources.capture import Capture
from edge_app.sources.settings import SourceSettings
from edge_app.system.errors import LineguardError, Reason
from tests.edge_app.sources.rigs import good, numbered, read_after, read_until
from tests.edge_app.station.rig import PATIENCE, wait_until


def encoded(number, suffix=".bmp"):
    return cv2.imencode(suffix, numbered(number))[1].tobytes()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def look(folder, monkeypatch):
    """A watcher in this process, with short waits. `look(n)` gives the shots of n ticks."""
    for name, seconds in {"SETTLE": 0.05, "_TICK": 0.01, "_SCAN": 0.01}.items():
        monkeypatch.setattr(watch, f"{name}_SECONDS", seconds)
    shots = watch.watch_folder(SourceSettings.of(f"watch:{folder}"), {})
    assert next(shots) is None

    def look(expected=0):
        found, ticks = [], 0
        while len(found) < expected or ticks < 15:
            shot = next(shots)
            found += [shot] if shot and shot.count else []
            ticks += shot is None
            assert ticks < 100 * PATIENCE
        return found

    return look


@pytest.fixture
def held_up(folder, monkeypatch):
    """A watcher and its shots, with no thread that listens: the test says when news is heard."""
    monkeypatch.setattr(inotify.News, "_listen", lambda news: None)
    watcher = watch._Watcher(folder, 0, {})
    shots = watcher.shots()
    assert next(shots) is None
    return watcher, shots


def test_a_file_that_decodes_while_still_open_is_not_read(folder, look):
    content = encoded(1)
    with (folder / "a.bmp").open("wb", buffering=0) as file:
        file.truncate(len(content))  # as a Windows share reserves it
        file.write(content[:-200])
        assert cv2.imread(str(folder / "a.bmp")) is not None
        assert look() == []
        file.write(content[-200:])
    [shot] = look(1)
    assert np.array_equal(shot.pixels, numbered(1))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".pgm"])
def test_a_writer_that_closes_between_pieces_is_waited_for(folder, look, suffix):
    content, path = encoded(1, suffix), folder / f"a{suffix}"
    path.write_bytes(content[:-40])
    assert look() == []
    with path.open("ab") as file:
        file.write(content[-40:])
    [shot] = look(1)
    assert shot.fault is None


def test_each_way_of_delivering_a_file_gives_one_frame(folder, look, tmp_path):
    original = tmp_path / "original.bmp"
    original.write_bytes(encoded(1))
    os.utime(original, (1e9, 1e9))
    shutil.copy2(original, folder / "copied.bmp")
    os.link(original, folder / "linked.bmp")
    (folder / "draft.bmp").write_bytes(encoded(2))
    (folder / "draft.bmp").rename(folder / "renamed.bmp")
    (folder / ".hidden.bmp").write_bytes(encoded(3))
    (folder / "folder.bmp").mkdir()
    assert sorted(shot.name for shot in look(3)) == ["copied.bmp", "linked.bmp", "renamed.bmp"]
    (folder / "copied.bmp").chmod(0o600)
    os.utime(folder / "renamed.bmp", (1e9, 1e9))
    assert look() == []
    (folder / "copied.bmp").write_bytes(encoded(4))
    assert [shot.pixels[0, 0] for shot in look(1)] == [4]


def test_damaged_abandoned_and_removed_files_are_faults(folder, look, monkeypatch):
    monkeypatch.setattr(watch, "DAMAGED_SECONDS", 0.05)
    monkeypatch.setattr(watch, "ABANDONED_SECONDS", 0.05)
    (folder / "damaged.png").write_bytes(b"no picture")
    (folder / "removed.bmp").write_bytes(encoded(1))
    (folder / "removed.bmp").unlink()
    with (folder / "open.bmp").open("wb", buffering=0) as file:
        file.write(encoded(2))
        reasons = {shot.name: shot.fault.reason for shot in look(3)}
    unreadable = dict.fromkeys(["damaged.png", "open.bmp"], Reason.UNREADABLE)
    assert reasons == {**unreadable, "removed.bmp": Reason.DROPPED}


def test_a_file_that_is_written_over_before_it_is_read_is_a_fault(folder, look):
    (folder / "same.bmp").write_bytes(encoded(1))
    (folder / "same.bmp").write_bytes(encoded(2))
    for number in (3, 4):
        (folder / ".draft").write_bytes(encoded(number))
        (folder / ".draft").rename(folder / "moved.bmp")
    (folder / "touched.bmp").touch()
    (folder / "touched.bmp").write_bytes(encoded(5))
    shots = look(5)
    lost = [shot.name for shot in shots if shot.fault and shot.fault.reason is Reason.DROPPED]
    assert lost == ["same.bmp", "moved.bmp"]
    assert sorted(shot.pixels[0, 0] for shot in shots if not shot.fault) == [2, 4, 5]


def test_a_file_is_not_read_twice_when_the_news_of_its_second_writing_is_late(folder, held_up):
    watcher, shots = held_up
    (folder / "a.bmp").write_bytes(encoded(1))
    first = watcher._events._kernel.read()
    (folder / "a.bmp").write_bytes(encoded(2))
    for _, mask, _, name in first:  # as a listener that was held up notes them
        watcher._note(inotify.Event(mask, name, inotify.Glance.at(folder / name), time.monotonic()))
    lost, read = islice(filter(None, shots), 2)
    assert lost.fault.reason is Reason.DROPPED and read.pixels[0, 0] == 2


def test_a_loss_is_noticed_when_its_news_is_heard_as_the_file_is_cut_short(folder, held_up):
    watcher, shots = held_up
    (folder / "a.bmp").write_bytes(encoded(1))
    with (folder / "a.bmp").open("wb", buffering=0) as file:
        watcher._events._collect()
        file.write(encoded(2))
    watcher._events._collect()
    first = next(filter(None, shots))
    assert first.fault and first.fault.reason is Reason.DROPPED
    assert next(filter(None, shots)).pixels[0, 0] == 2


def test_a_picture_is_known_by_its_content(folder, look):
    (folder / "a.dat").write_bytes(encoded(1, ".png"))
    (folder / "b").write_bytes(encoded(2))
    Image.fromarray(numbered(3)).save(folder / "c.gif")
    (folder / "d.png.part").write_bytes(encoded(4, ".png"))
    (folder / "log.txt").write_text("no picture")
    os.mkfifo(folder / "pipe")
    shots = {shot.name: shot for shot in look(3)}
    assert sorted(shots) == ["a.dat", "b", "c.gif"]
    assert [shots[name].pixels[0, 0] for name in ("a.dat", "b")] == [1, 2]


def test_a_restart_goes_on_where_the_last_run_stopped_whatever_the_dates(folder, tmp_path):
    def names(capture, last):
        return [frame.name for frame in read_until(capture, lambda frame: frame.name == last)]

    old = bookmark.Bookmark(tmp_path / "place", folder)
    for number in range(900):  # more than a short message to the capture process holds
        old.redate(f"{number:0100}.bmp", (0, 0))
    old.write()
    with Capture(f"watch:{folder}", bookmark=tmp_path / "place") as capture:
        capture.require_frames()
        (folder / "1.bmp").write_bytes(encoded(1))
        assert names(capture, "1.bmp") == ["1.bmp"]
        os.utime(folder / "1.bmp", (4e9, 4e9))
        wait_until(lambda: capture._bookmark.done()["1.bmp"][1] == 4 * 10**18)
    (folder / "2.bmp").write_bytes(encoded(2))
    os.utime(folder / "2.bmp", (1e9, 1e9))
    with Capture(f"watch:{folder}", bookmark=tmp_path / "place") as capture:
        assert names(capture, "2.bmp") == ["2.bmp"]


def test_a_bookmark_of_format_1_opens(folder, tmp_path):
    (folder / "read.bmp").write_bytes(encoded(1))
    position = (folder / "read.bmp").stat().st_ctime_ns + 1
    while not (new := folder / "new.bmp").exists() or new.stat().st_ctime_ns < position:
        new.write_bytes(encoded(2))
    (tmp_path / "place").write_text(f"format: 1\nfolder: {folder}\nposition: {position}\n")
    place = bookmark.Bookmark(tmp_path / "place", folder)
    assert list(place.done()) == ["read.bmp"]
    place.write()
    # From now on no date counts: it is as if the clock had been set back by a century.
    (tmp_path / "place").write_text(f"format: 1\nfolder: {folder}\nposition: {3 * position}\n")
    assert list(bookmark.Bookmark(tmp_path / "place", folder).done()) == ["read.bmp"]


def test_a_bookmark_keeps_unread_files_forgets_removed_ones_and_knows_its_format(
    folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(bookmark, "_LEAST_PRUNED", 1)
    place = bookmark.Bookmark(tmp_path / "place", folder)
    for name in ("kept", "unread"):
        (folder / name).touch()
    for name in ("kept", "removed", "unread"):
        place.receive(name, (1, 1))
    place.hand_over("kept")
    place.hand_over("removed")
    place.write()
    assert list(bookmark.Bookmark(tmp_path / "place", folder).done()) == ["kept"]
    assert not bookmark.Bookmark(tmp_path / "place", tmp_path).done()
    database = sqlite3.connect(tmp_path / "place.sqlite")
    database.execute("PRAGMA user_version = 3")
    database.close()
    with pytest.raises(LineguardError, match="newer"):
        bookmark.Bookmark(tmp_path / "place", folder)
    (tmp_path / "place.sqlite").write_bytes(b"damaged" * 100)
    assert not bookmark.Bookmark(tmp_path / "place", folder).done()


def test_a_trigger_takes_only_a_file_begun_after_it_and_a_lost_folder_is_an_outage(folder):
    with Capture(f"watch:{folder}") as capture:
        capture.require_frames()
        (folder / "stale.bmp").write_bytes(encoded(1))
        time.sleep(0.05)  # Linux dates files by a coarse clock, which may lag
        trigger = time.monotonic()
        time.sleep(0.05)
        (folder / "fresh.bmp").write_bytes(encoded(2))
        assert read_after(capture, trigger).name == "fresh.bmp"

        shutil.rmtree(folder)
        assert capture.read(PATIENCE).fault.reason is Reason.NO_CAMERA
        folder.mkdir()
        (folder / "again.bmp").write_bytes(encoded(3))
        assert read_until(capture, good)[-1].name == "again.bmp"
