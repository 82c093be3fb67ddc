import time
import weakref
from collections import Counter

import numpy as np
import pytest

from edge_app.app import App
from edge_app.config import read_config
from edge_app.inspection.verdicts import Verdict
from edge_app.outputs.sampling.store import read_units
from edge_app.station.sinks import Sink
from edge_app.system.errors import LineguardError
from tests.edge_app.station.rig import (
    FRAME_SIZE,
    running_station,
    simulator,
    stand_in,
    wait_until,
    write_config,
)
from tests.edge_app.station.scenes import said, save, scratched, sound
from tests.stand_ins import contrast_bundle, set_thresholds


def test_each_frame_gets_its_verdict_and_its_record(tmp_path):
    black, white = (np.full_like(sound(0), shade) for shade in (0, 255))
    pictures = [sound(0), scratched(1), sound(2), sound(2), black, black, white]
    source = save(tmp_path / "in", [*pictures, sound(3)[:50], b"damaged", sound(4)])
    camera = {"source": source, "bundle": str(stand_in(tmp_path / "b")), "mm_per_pixel": [0.5, 2]}
    with running_station(tmp_path, cameras=[camera]) as rig:
        outcomes = rig.finish()
    assert said(outcomes) == [
        *("PASS", "REJECT", "PASS", "frozen", "covered", "covered", "blown-out"),
        *("wrong-size", "unreadable", "PASS"),
    ]
    assert [outcome.ok for outcome in outcomes] == [s == "PASS" for s in said(outcomes)]
    assert Counter(rig.station.state().counts) == Counter(outcome.verdict for outcome in outcomes)
    history = rig.history
    rows = list(history.results())
    assert [row["sequence"] for row in rows] == list(range(1, 11))
    assert [row["reason"] or row["verdict"] for row in rows] == said(outcomes)
    assert {row["revision"] for row in rows} == {outcomes[0].views[0].revision}

    (reject,) = history.rejects()
    (defect,) = reject["views"][0]["defects"]
    x, y, width, height = defect["box"]
    assert 99 <= x <= 100 and 19 <= y <= 20
    assert defect["box_mm"] == [x / 2, y * 2, width / 2, height * 2]
    assert defect["area_mm2"] == defect["area"]
    kept = history.evidence(2, "camera")
    assert (kept.picture(overlay=False)[..., 0] == scratched(1)).all()
    assert (kept.picture()[40, 101] != kept.picture(overlay=False)[40, 101]).any()
    assert history.evidence(1, "camera") is None


def test_nan_scores_never_pass_and_raise_an_alarm(tmp_path):
    bundle = set_thresholds(contrast_bundle(tmp_path / "nan", FRAME_SIZE, gain=float("nan")))
    with running_station(tmp_path, bundle=bundle.path) as rig:
        (alarm,) = wait_until(lambda: rig.station.state().alarms)
        assert set(said(rig.outcomes)) == {"invalid-score"}
    assert "NaN" in alarm.message


def test_a_stopped_line_is_not_a_frozen_camera_and_coils_are_recorded(tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    with running_station(tmp_path, source=f"watch:{folder}") as rig:
        for stopped, coil_id in ((False, None), (True, "C1"), (False, "C2")):
            rig.station.set_line_stopped(stopped, "plc")
            rig.station.set_coil(coil_id, "plc")
            expected = len(rig.outcomes) + 1
            save(folder, [sound(0)])
            wait_until(lambda expected=expected: len(rig.outcomes) == expected)
        with pytest.raises(LineguardError, match="printable"):
            rig.station.set_coil("a\nb", "plc")
    assert said(rig.outcomes) == ["PASS", "PASS", "frozen"]
    assert [row["coil_id"] for row in rig.history.results()] == [None, "C1", "C2"]


def test_a_stopped_line_floods_neither_the_evidence_nor_the_sample(tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    with running_station(tmp_path, source=f"watch:{folder}", sampling={"share": 1}) as rig:
        for stopped, pictures in (
            (False, [scratched(0), scratched(1)]),
            (True, [scratched(2), scratched(3), scratched(3), sound(4), scratched(5)]),
            (False, [scratched(6), scratched(6)]),
        ):
            rig.station.set_line_stopped(stopped, "plc")
            expected = len(rig.outcomes) + len(pictures)
            save(folder, pictures)
            wait_until(lambda expected=expected: len(rig.outcomes) == expected)
    assert [n for n in range(1, 10) if rig.history.evidence(n, "camera")] == [1, 2, 3, 8]
    (unit,) = read_units(tmp_path / "data")
    assert [frame.sequence for frame in unit.frames] == [1, 2, 8]


def test_a_recording_waits_for_a_slow_station(tmp_path, brake):
    brake.seconds = 0.005
    source = simulator(frame_rate=None, frames=50, defect_rate=0)
    with running_station(tmp_path, source=source, deadline_ms=1) as rig:
        assert said(rig.finish()) == ["PASS"] * 50


@pytest.mark.parametrize(
    ("buffer", "deadline_ms", "reason"), [(4, 20_000, "dropped"), (4096, 400, "late")]
)
def test_an_overloaded_station_counts_every_frame_and_goes_on_inspecting(
    tmp_path, brake, buffer, deadline_ms, reason
):
    brake.seconds = 0.03
    source = {**simulator(frame_rate=200, frames=240, defect_rate=0), "buffer": buffer}
    with running_station(tmp_path, source=source, deadline_ms=deadline_ms) as rig:
        outcomes = rig.finish()
    assert [outcome.views[0].frame for outcome in outcomes] == list(range(240))
    assert set(said(outcomes)) - {"REJECT"} == {"PASS", reason}
    assert [event["kind"] for event in rig.history.events()].count("alarm") == 1
    assert said(outcomes[120:]).count("PASS") >= 3


def test_a_hung_backend_misses_its_deadline_and_stops_the_heartbeat(tmp_path, brake):
    with running_station(tmp_path, source=simulator(defect_rate=0), deadline_ms=300) as rig:
        rig.next_outcomes()
        brake.released.clear()
        assert brake.entered.wait(60)
        wait_until(lambda: "does not answer" in str(rig.station.state().alarms))
        heartbeat = rig.station.state().heartbeat
        time.sleep(0.3)
        state = rig.station.state()
        assert (state.ready, state.heartbeat, said([state.latest])) == (False, heartbeat, ["late"])
        brake.released.set()
        wait_until(lambda: rig.station.state().latest.verdict is Verdict.PASS)
        wait_until(lambda: "does not answer" not in str(rig.station.state().alarms))
        assert rig.station.state().ready
    numbers = [outcome.views[0].frame for outcome in rig.outcomes]
    assert numbers == list(range(len(numbers)))


def test_one_hung_camera_stops_the_heartbeat_however_far_ahead_it_was(tmp_path, brake):
    (tmp_path / "idle").mkdir()
    bundle = str(stand_in(tmp_path / "bundle"))
    cameras = [
        {"name": "fast", "source": simulator(frame_rate=None), "bundle": bundle},
        {"name": "idle", "source": f"watch:{tmp_path / 'idle'}", "bundle": bundle},
    ]
    with running_station(tmp_path, cameras=cameras, deadline_ms=300) as rig:
        rig.next_outcomes(100)
        brake.released.clear()
        wait_until(lambda: "fast: the inspection loop" in str(rig.station.state().alarms))
        heartbeat = rig.station.state().heartbeat
        idle = rig.station._workers["idle"]
        beat_at = idle.beat_at
        wait_until(lambda: idle.beat_at > beat_at)
        stood = rig.station.state().heartbeat == heartbeat
        brake.released.set()
        wait_until(lambda: rig.station.state().heartbeat > heartbeat)
    assert stood


def test_a_backend_that_keeps_failing_asks_for_a_restart(tmp_path, brake):
    with running_station(tmp_path) as rig:
        brake.error = RuntimeError("the device fell off the bus")
        assert "fell off the bus" in wait_until(lambda: rig.station.failure)
        assert said(rig.next_outcomes()) == ["backend-fault"]


def test_frames_still_waiting_at_a_stop_are_counted(tmp_path, brake):
    brake.seconds = 0.2
    with running_station(tmp_path, source=simulator(frame_rate=100)) as rig:
        rig.next_outcomes(2)
    assert said(rig.outcomes)[-1] == "not-ready"
    assert len(list(rig.history.results())) == len(rig.outcomes)


def test_each_camera_of_a_strip_has_outcomes_of_its_own(tmp_path):
    bundle = str(stand_in(tmp_path / "bundle"))
    cameras = [
        {"name": "top", "source": simulator(None, 20), "bundle": bundle},
        {"name": "under", "source": simulator(None, 30), "bundle": bundle, "profile": "fnr-0.2"},
    ]
    with running_station(tmp_path, cameras=cameras) as rig:
        outcomes = rig.finish()
    assert [outcome.sequence for outcome in outcomes] == list(range(1, 51))
    counted = Counter((outcome.views[0].camera, outcome.profile) for outcome in outcomes)
    assert counted == {("top", "fnr-0.05"): 20, ("under", "fnr-0.2"): 30}


def test_a_failing_listener_harms_no_other_and_a_stray_trigger_is_answered(tmp_path):
    with running_station(tmp_path) as rig:
        heard = []
        rig.station.subscribe(Sink("broken", lambda _: 1 / 0))
        rig.station.subscribe(Sink("sound", heard.append))
        (alarm,) = wait_until(lambda: len(heard) > 1 and rig.station.state().alarms)
        assert alarm.code == "output:broken"
        began = time.time()
        outcome = rig.inspect("stray")
    assert said([outcome]) == ["not-ready"] and outcome.decided_at >= began


def test_no_output_keeps_a_frames_scores(tmp_path):
    results = []
    source = save(tmp_path / "in", [scratched(0), sound(1), scratched(2)])
    on = {"web": {"port": 0}, "drift": {"enabled": True}, "sampling": {"share": 1}}
    sink = Sink(
        "scores", lambda one: results.append(weakref.ref(one.evidence[0].scores)), [*Verdict]
    )
    with App(read_config(write_config(tmp_path, source, **on)), sinks=[sink]):
        wait_until(lambda: len(results) == 3 and not any(result() for result in results))
