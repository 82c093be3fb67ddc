"""Profiles and swaps."""

import json
import shutil
import threading

import pytest

from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle
from edge_app.station import swap
from edge_app.station.saved_state import SavedState
from edge_app.system.errors import LineguardError
from tests.edge_app.station.rig import (
    FRAME_SIZE,
    patient_simulator,
    running_station,
    stand_in,
    wait_until,
)
from tests.edge_app.station.scenes import said, save, sound
from tests.stand_ins import contrast_bundle, set_thresholds

MIXED = {("fnr", 0.1): 0.75, ("escape", 0.05): 0.5, ("fdr", 0.1): 0.875}


def other_bundle(path, size=FRAME_SIZE, gain=0.5, thresholds=None):
    return set_thresholds(contrast_bundle(path, size, gain), thresholds)


@pytest.fixture
def no_commission(monkeypatch):
    """Spares a process, where commissioning would find nothing to do."""
    monkeypatch.setattr(swap, "commission", lambda *_, **__: None)


def test_by_default_only_profiles_that_bound_misses_are_allowed(tmp_path, lineguard):
    bundle = other_bundle(tmp_path / "mixed", thresholds=MIXED)
    with running_station(tmp_path, bundle=bundle.path, wait=False):
        listed = json.loads(lineguard("profile", "list", "--json").out)
        assert [(p["name"], p["active"]) for p in listed] == [
            ("escape-0.05", True),
            ("fnr-0.1", False),
        ]
        assert "not allowed" in lineguard("profile", "use", "fdr-0.1", fails=True).err
    with running_station(tmp_path, bundle=bundle.path, allowed_profiles=["fdr-0.1"], wait=False):
        assert lineguard("profile", "list").out.startswith("* fdr-0.1\n    A stand-in")


@pytest.mark.parametrize(
    ("thresholds", "settings", "message"),
    [
        ({("fdr", 0.1): 0.5}, {}, "No profile that bounds misses"),
        (MIXED, {"profile": "fdr-0.1"}, "add it to allowed_profiles"),
        (MIXED, {"profile": "fnr-0.3"}, "has no profile 'fnr-0.3'"),
        (MIXED, {"allowed_profiles": ["fnr-0.1", "fnr-0.3"]}, "has no profile 'fnr-0.3'"),
    ],
)
def test_a_profile_that_cannot_be_used_stops_the_start(tmp_path, thresholds, settings, message):
    bundle = other_bundle(tmp_path / "b", thresholds=thresholds)
    with (
        pytest.raises(LineguardError, match=message),
        running_station(tmp_path, bundle=bundle.path, **settings),
    ):
        pass


def test_a_switch_holds_within_a_frame_and_until_the_config_is_edited(tmp_path, lineguard):
    with running_station(tmp_path, profile="fnr-0.1") as rig:
        assert rig.next_outcomes()[0].profile == "fnr-0.1"
        lineguard("profile", "use", "FNR-0.2")
        assert rig.next_outcomes(3)[2].views[0].profile == "fnr-0.2"
    (switch,) = [event for event in rig.history.events() if event["kind"] == "profile"]
    assert switch["detail"] == "fnr-0.1 -> fnr-0.2" and switch["actor"].startswith("cli:")
    for configured, active in [("fnr-0.1", "fnr-0.2"), ("fnr-0.05",) * 2, ("fnr-0.1",) * 2]:
        with running_station(tmp_path, profile=configured, wait=False) as rig:
            assert rig.station.state().active_profile == active


def test_a_swap_loses_no_frame_and_outlasts_a_restart(tmp_path, lineguard, monkeypatch):
    threads = {}

    def watch(method):
        original = getattr(Inspector, method)

        def watched(inspector, *arguments):
            threads.setdefault(inspector, []).append((method, threading.current_thread()))
            return original(inspector, *arguments)

        monkeypatch.setattr(Inspector, method, watched)

    for method in ("__init__", "_collect", "close"):
        watch(method)
    new = other_bundle(tmp_path / "new")
    with running_station(tmp_path, source=patient_simulator()) as rig:
        old = rig.next_outcomes()[0].views[0].model
        assert str(new.path) in lineguard("station", "swap", new.path).out
        rig.next_outcomes(2)
        views = [outcome.views[0] for outcome in rig.outcomes]
    assert [view.frame for view in views] == list(range(len(views)))
    assert not any(view.reason for view in views)
    models = [view.model for view in views]
    assert models == sorted(models, key=[old, new.model_hash].index) and models[-1] != old
    assert [len({thread for _, thread in calls}) for calls in threads.values()] == [1, 1]
    assert [calls[-1][0] for calls in threads.values()] == ["close", "close"]

    with running_station(tmp_path, wait=False) as rig:
        assert rig.station.state().cameras[0].bundle.model_hash == new.model_hash
    shutil.rmtree(new.path)
    assert "is gone" in lineguard("run", tmp_path / "station.yaml", fails=True).err


def test_a_recalibration_counts_only_once_it_is_swapped_in(tmp_path, no_commission):
    with running_station(tmp_path, mode="parts") as rig:
        set_thresholds(Bundle.open(tmp_path / "bundle"), {("fnr", 0.05): 0.25})
        assert rig.evidence[rig.inspect("a").sequence][0].profile.threshold == 0.5
        rig.station.swap("ana")
        assert rig.evidence[rig.inspect("b").sequence][0].profile.threshold == 0.25
        assert rig.station.state().allowed_profiles == ("fnr-0.05",)


def test_a_bad_bundle_leaves_the_old_one_running(tmp_path, no_commission):
    damaged = other_bundle(tmp_path / "damaged")
    (damaged.path / "graphs/fp32.onnx").write_bytes(b"cut short")
    no_graph = set_thresholds(Bundle.create(tmp_path / "junk", damaged.model, {"fp32": b"junk"}))
    bad = {
        "not a bundle": tmp_path / "nowhere",
        "damaged": damaged.path,
        "junk": no_graph.path,
        "not 64×64": other_bundle(tmp_path / "small", (64, 64)).path,
        "NaN": other_bundle(tmp_path / "nan", gain=float("nan")).path,
        "no profile 'fnr-0.05'": other_bundle(tmp_path / "mixed", thresholds=MIXED).path,
    }
    with running_station(tmp_path, source=patient_simulator()) as rig:
        rig.next_outcomes()
        threads = threading.active_count()
        for message, path in bad.items():
            with pytest.raises(LineguardError, match=f"(?s)Nothing was swapped.*{message}"):
                rig.station.swap("ana", path)
        rig.next_outcomes(2)
        wait_until(lambda: threading.active_count() <= threads)
        assert not any(outcome.reason for outcome in rig.outcomes)
    assert len({outcome.views[0].revision for outcome in rig.outcomes}) == 1
    assert [e["kind"] for e in rig.history.events()].count("swap-refused") == len(bad)


def test_a_failed_commissioning_is_passed_on(tmp_path, lineguard):
    uncalibrated = contrast_bundle(tmp_path / "raw", FRAME_SIZE)
    bundle = str(stand_in(tmp_path / "bundle"))
    cameras = [{"name": name, "source": "simulator", "bundle": bundle} for name in ("a", "b")]
    with running_station(tmp_path, mode="parts", cameras=cameras, wait=False):
        assert "--camera: a, b" in lineguard("station", "swap", uncalibrated.path, fails=True).err
        refusal = lineguard("station", "swap", uncalibrated.path, "--camera", "B", fails=True).err
    assert "Nothing was swapped" in refusal and "lineguard calibrate" in refusal


def test_the_saved_state_and_the_folders_lock_come_back_when_they_are_deleted(tmp_path):
    files = [tmp_path / "data" / name for name in ("state.yaml", "sequence")]
    with running_station(tmp_path, mode="parts") as rig:
        rig.station.use_profile("fnr-0.2", "ana")
        wait_until(lambda: files[0].exists() and "fnr-0.2" in files[0].read_text())
        for file in files:
            file.unlink()
        wait_until(lambda: all(file.exists() and file.read_text() for file in files))
        assert "fnr-0.2" in files[0].read_text() and int(files[1].read_text()) > 1_000_000
        with pytest.raises(LineguardError, match="Another station"), running_station(tmp_path):
            pass


def test_a_refusal_is_saved_whatever_bytes_its_name_had(tmp_path):
    with running_station(tmp_path, mode="parts") as rig, pytest.raises(LineguardError):
        rig.station.use_profile("gr\udcfcn", "ana")  # as typed in a Latin-1 terminal
    assert "is not allowed" in SavedState.read(tmp_path / "data").profile_refused


def test_a_saved_state_of_format_1_opens_whole(tmp_path):
    swapped = stand_in(tmp_path / "swapped")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/state.yaml").write_text(
        "format: 1\nprofile: {chosen: fnr-0.2, configured: null}\n"
        f"bundles:\n  camera: {{chosen: {swapped}, configured: {tmp_path / 'bundle'}}}\n"
        "coil_id: C7\ndoubt: the light has dropped\n"
    )
    for _ in range(2):  # the second start reads what the first one wrote
        with running_station(tmp_path, wait=False, mode="parts") as rig:
            state = rig.station.state()
        assert (state.active_profile, state.coil_id) == ("fnr-0.2", "C7")
        assert (state.cameras[0].bundle.path, state.doubt) == (swapped, "the light has dropped")


@pytest.mark.parametrize("shadow", [False, True])
def test_the_start_log_tells_of_shadow_mode(tmp_path, caplog, shadow):
    with caplog.at_level("INFO", "edge_app"), running_station(tmp_path, wait=False, shadow=shadow):
        (start,) = (line for line in caplog.messages if line.startswith("start"))
    assert ("SHADOW MODE" in start) is shadow


def test_a_file_whose_bundle_was_swapped_out_holds_up_no_later_outcome(tmp_path):
    (tmp_path / "in").mkdir()
    with running_station(tmp_path, source="watch:in") as rig:
        worker = rig.station._workers["camera"]
        (scorer,) = worker.scorers.values()
        scorer.close(60)
        save(tmp_path / "in", [sound(0)])
        assert said(wait_until(lambda: rig.outcomes)) == ["late"]
