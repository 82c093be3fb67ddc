"""pip's OpenCV has no GStreamer, so here the capture process borrows Debian's."""

import logging
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from edge_app.sources import child, open_source
from edge_app.sources.capture import Capture
from edge_app.sources.gstreamer import complete_pipeline, has_gstreamer
from edge_app.sources.settings import SourceSettings
from edge_app.system.errors import LineguardError, Reason
from tests.edge_app.sources.rigs import (
    RtspCamera,
    capture_process,
    drawn_at,
    good,
    read_after,
    read_until,
)
from tests.edge_app.station.rig import PATIENCE

DEBIAN = Path("/usr/lib/python3/dist-packages")
SNOW = "videotestsrc is-live=true pattern=snow ! {},width=64,height=48,framerate=25/1"


@pytest.fixture
def _gstreamer(tmp_path, monkeypatch):
    if has_gstreamer():
        return
    module = next(DEBIAN.glob(f"cv2.{sys.implementation.cache_tag}-*.so"), None)
    if module is None:
        pytest.skip("Debian's OpenCV is for another Python: run `make test-gstreamer`")
    for part in (module, DEBIAN / "numpy"):
        (tmp_path / part.name).symlink_to(part)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.usefixtures("_gstreamer")
class TestRealPipelines:
    @pytest.mark.parametrize(
        "caps, dtype", [("video/x-raw,format=GRAY16_LE", np.uint16), ("video/x-bayer", np.uint8)]
    )
    def test_deep_and_bayer_frames_stay_raw(self, caps, dtype):
        with Capture(SNOW.format(caps)) as capture:
            pixels = read_until(capture, good)[-1].pixels
        assert pixels.shape == (48, 64) and pixels.dtype == dtype

    def test_frames_that_the_pipeline_drops_are_counted(self):
        lossy = SNOW.format("video/x-raw,format=GRAY8") + " ! videorate drop-only=true max-rate=20"
        with Capture({"address": lossy, "frame_rate": 25}) as capture:
            frames = [capture.read(PATIENCE)]
            assert good(frames[0])
            last = frames[0].sequence + 40
            frames += read_until(capture, lambda frame: frame.sequence >= last and good(frame))
        assert Reason.DROPPED in {frame.fault.reason for frame in frames if frame.fault}
        elapsed = frames[-1].captured_clock - frames[0].captured_clock
        assert len(frames) == pytest.approx(elapsed * 25, abs=4)

    def test_a_wired_pipeline_opens_before_its_first_frame(self):
        silent = SNOW.format("video/x-raw,format=GRAY8") + " ! valve drop=true"
        with Capture({"address": silent, "free_running": False, "timeout": None}) as capture:
            capture.require_frames()
            assert capture.connected

    def test_a_pipeline_is_stopped_in_order(self, monkeypatch, caplog):
        """As Argus needs: the source goes back to its null state, and the process exits itself."""
        caplog.set_level(logging.DEBUG, "edge_app")
        monkeypatch.setattr(child, "_GRACE_SECONDS", PATIENCE)
        monkeypatch.setenv("GST_DEBUG", "GST_STATES:4")
        monkeypatch.setenv("GST_DEBUG_NO_COLOR", "1")
        with Capture(SNOW.format("video/x-raw,format=GRAY8")) as capture:
            read_until(capture, good)
            caplog.clear()
        assert capture._child.process.returncode == 0
        assert "<videotestsrc0> completed state change to NULL" in caplog.text

    def test_one_that_hangs_is_reported_before_it_is_killed(self, monkeypatch):
        monkeypatch.setattr(child, "_GRACE_SECONDS", PATIENCE)
        with Capture({"address": SNOW.format("video/x-bayer"), "timeout": 0.5}) as capture:
            read_until(capture, good)
            hung = capture_process()
            hung.suspend()
            read_until(capture, lambda f: f.fault and f.fault.reason is Reason.NO_CAMERA)
            assert hung.is_running()
            hung.resume()
            read_until(capture, good)

    def test_rtsp_through_a_pipeline_is_fresh_and_keeps_its_password(self, caplog, monkeypatch):
        caplog.set_level(logging.DEBUG, "edge_app")
        monkeypatch.setenv("OPENCV_LOG_LEVEL", "DEBUG")  # it then prints the pipeline
        monkeypatch.setenv("OPENCV_VIDEOIO_DEBUG", "1")
        camera = RtspCamera()
        source = f"rtspsrc location={camera.url(escaped=True)} latency=50"
        decoder = "rtph264depay ! h264parse ! openh264dec ! videoconvert ! video/x-raw,format=BGR"
        try:
            with Capture(f"{source} ! {decoder}") as capture:
                read_until(capture, good)
                trigger = time.monotonic()
                frame = read_after(capture, trigger)
                assert frame.fault or drawn_at(frame) > trigger
                assert drawn_at(read_until(capture, good)[-1]) > trigger
        finally:
            camera.kill()
        assert "***@127.0.0.1" in caplog.text and "s3cr" not in caplog.text


@pytest.mark.skipif(has_gstreamer(), reason="this OpenCV has GStreamer")
def test_an_opencv_without_gstreamer_is_named():
    with pytest.raises(LineguardError, match="without GStreamer"), open_source(SNOW):
        pass


def test_exposure_and_gain_go_into_the_pipeline():
    def completed(address):
        return complete_pipeline(SourceSettings(address=address, exposure_us=500, gain=2))

    assert completed("aravissrc camera-name=a ! appsink") == (
        "aravissrc camera-name=a exposure-auto=off exposure=500 gain-auto=off gain=2 "
        "! appsink sync=false max-buffers=2"
    )
    assert 'exposuretimerange="500000 500000" gainrange="2 2"' in completed("nvarguscamerasrc ! a")
    with pytest.raises(LineguardError, match="properties of v4l2src"):
        completed("v4l2src ! videoconvert")


def test_safe_defaults_yield_to_the_pipelines_own():
    def completed(address):
        return complete_pipeline(SourceSettings(address=address))

    assert completed("nvarguscamerasrc ! a").startswith("nvarguscamerasrc wbmode=0 tnr-mode=0 !")
    assert completed("nvarguscamerasrc tnr_mode = 1\n!a!appsink max-buffers=9") == (
        "nvarguscamerasrc tnr_mode = 1 wbmode=0 ! a ! appsink max-buffers=9 sync=false"
    )
    assert completed('rtspsrc user-pw="a ! b" ! rtph264depay').startswith(
        'rtspsrc user-pw="a ! b" protocols=tcp ! rtph264depay wait-for-keyframe=true !'
    )
