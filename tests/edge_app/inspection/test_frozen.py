import shutil

import numpy as np
import pytest

from edge_app.inspection import frozen
from edge_app.inspection.frozen import FreezeWatch
from edge_app.sources.damage import has_video_codec
from edge_app.sources.settings import SourceSettings
from edge_app.sources.simulator import SimulatedStrip
from edge_app.system.errors import Reason
from tests.edge_app.inspection.streams import RATE, camera, stuck, surface, through_h264, with_clock

SIZE = (384, 192)
FREEZE, END = 20, 75  # frames
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")


def passes(frames, stopped=False, serving=None, **how):
    """Whether each frame, or each one in `serving`, may go on to be inspected."""
    watch = FreezeWatch(**{"live": True, "triggered": serving is not None, **how})
    said = []
    for number, pixels in enumerate(frames):
        passed_over = serving is not None and number not in serving
        fault = watch.check(pixels, number / RATE, stopped, passed_over)
        assert fault is None or fault.reason is Reason.FROZEN
        if not passed_over:
            said.append(fault is None)
    return said


def moving(kind="steel", speed=13, count=END):
    return camera(kind, SIZE, [speed] * count)


@pytest.mark.parametrize("clock", [iter, with_clock])
@pytest.mark.parametrize("buffers", [1, 2, 5, 16])
@pytest.mark.parametrize("stopped", [False, True])
def test_no_old_buffer_of_a_sensor_passes(buffers, clock, stopped):
    said = passes(clock(stuck(moving(), FREEZE, buffers, 40)), stopped)
    assert said == [True] * FREEZE + [False] * 20


@pytest.mark.parametrize("triggered", [False, True])
def test_noise_alone_shows_that_a_sensor_lives(triggered):
    still = list(camera("rough", SIZE, [0] * 30, noise=0.4))
    for frame in still:
        frame[:, :300] = 255  # a backlight, which has no noise
    assert all(passes(still, triggered=triggered))
    assert all(passes([frame.astype(np.uint16) * 4 for frame in still], compressed=True))


def test_a_moving_surface_with_no_noise_is_not_frozen():
    strip = surface("steel", SIZE).astype(np.uint8)
    assert all(passes(strip[top : top + SIZE[1]] for top in range(0, 200, 8)))


def test_the_simulator_and_a_looped_folder_are_not_frozen():
    frames = [SimulatedStrip().frame(index)[0] for index in range(3)]
    assert passes(frames * 2) == [True] * 3 + [False] * 3
    assert passes([*frames * 3, frames[2]], looped=True) == [True] * 9 + [False]


def test_a_stop_excuses_a_repeat_only_of_a_camera_that_has_shown_no_noise():
    first, second = moving(count=2)
    assert all(passes([first, first, second, second, first], stopped=True))
    assert passes([first, first]) == [True, False]


def test_a_defect_drawn_on_a_copy_of_a_file_is_inspected():
    (sound,) = moving(count=1)
    marked = sound.copy()
    marked[20:60, 100:104] = 250
    assert passes([sound, marked], live=False) == [True, True]
    assert passes([sound, marked], live=True) == [True, False]


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (40, 17, 3), (33, 33, 1)])
@pytest.mark.parametrize("compressed", [False, True])
def test_frames_of_any_shape(shape, compressed):
    first = np.random.default_rng(0).integers(0, 250, shape, np.uint8)
    frames = [first, first + 1, next(moving()), first + 2, first + 2]
    assert passes(frames, compressed=compressed) == [True] * 4 + [False]


@needs_ffmpeg
@pytest.mark.parametrize(("kbits", "buffers"), [(512, 1), (2000, 1), (512, 3), (2000, 2)])
def test_an_encoder_and_a_clock_hide_no_freeze_for_a_second(kbits, buffers):
    frames = list(through_h264(with_clock(stuck(moving(), FREEZE, buffers, END)), kbits))
    for live in (True, False):
        said = passes(frames, compressed=True, live=live)
        assert all(said[:FREEZE]) and not any(said[FREEZE + RATE - 1 :])
    if buffers > 1:
        assert not any(passes(frames, compressed=True, stopped=True)[FREEZE + RATE - 1 :])


@needs_ffmpeg
@pytest.mark.parametrize(("kind", "speed"), [("plain", 13), ("plain", 1), ("perforated", 8)])
def test_a_moving_surface_behind_an_encoder_is_not_frozen(kind, speed):
    frames = through_h264(with_clock(moving(kind, speed, 60)), 512)
    assert passes(frames, compressed=True) == [True] * 60


@needs_ffmpeg
def test_a_pattern_that_returns_by_itself_is_told_from_a_cycle():
    live = camera("perforated", SIZE, [7, 8] * 15)
    said = passes(through_h264(stuck(live, 30, 2, 65), 512), compressed=True)
    assert all(said[:30]) and not any(said[30 + RATE - 1 :])


@needs_ffmpeg
def test_a_stream_that_freezes_in_a_stop_after_showing_noise():
    frames = list(through_h264(stuck(moving(speed=0), 30, 1, END), 2000))
    for how in ({"stopped": True}, {"serving": range(0, END, 5)}):
        said = passes(frames, compressed=True, **how)
        assert all(said[: len(said) * 2 // 5]) and not any(said[len(said) * 3 // 4 :])


@needs_ffmpeg
def test_a_still_scene_with_no_noise_left_is_excused_where_it_is_expected(monkeypatch):
    frames = list(through_h264(with_clock(stuck(moving("rough"), FREEZE, 1, END)), 512))
    assert all(passes(frames, compressed=True, stopped=True))
    # One part comes to rest and is inspected. The next trigger finds that nothing has moved.
    assert passes(frames, compressed=True, serving=[38, 55]) == [True, False]
    # The sensor may have frozen as the last part left.
    assert passes(frames, compressed=True, serving=[FREEZE + RATE]) == [False]
    monkeypatch.setattr(frozen, "MOVING_FRAMES", 5)  # the stop was never lifted
    assert not any(passes(frames, compressed=True, stopped=True)[FREEZE + RATE :])


@needs_ffmpeg
def test_a_part_may_stand_still_for_as_long_as_is_usual_on_its_line():
    rests = [35, 35, 40, 80, 35, 80]  # frames
    speeds = [speed for rest in rests for speed in [13] * 5 + [0] * rest]
    frames = through_h264(with_clock(camera("rough", SIZE, speeds, noise=0)), 512)
    serving = list(np.cumsum(np.add(rests, 5)) - 1)
    assert passes(frames, compressed=True, serving=serving) == [
        False,
        True,
        True,
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("rtsp://camera/1", True),
        ("strip.mp4", True),
        ("rtspsrc location=rtsp://camera/1 ! rtph264depay ! nvv4l2decoder ! nvvidconv", True),
        ("aravissrc ! video/x-raw,format=GRAY8", False),
        ("/dev/video0", False),
        ("watch:in", False),
    ],
)
def test_which_sources_have_a_video_codec(address, expected):
    assert has_video_codec(SourceSettings.of(address)) is expected


@pytest.mark.parametrize(("changed", "frozen"), [(9, True), (10, False)])
def test_a_near_repeat_is_seen_though_its_first_runs_all_differ(changed, frozen):
    first = np.random.default_rng(0).integers(0, 256, (64, 512), np.uint8)
    second = first.copy()
    for run in range(changed):
        second[4 + 8 * (run // 8), 64 * (run % 8)] ^= 1
    watch = FreezeWatch(live=True, triggered=False)
    assert watch.check(first, 0, False) is None
    assert bool(watch.check(second, 1, False)) is frozen
