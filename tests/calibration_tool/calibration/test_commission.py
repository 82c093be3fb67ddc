"""A stand-in accelerator runs the graph on ONNX Runtime, and then bends its scores."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from calibration_tool.calibration import bundles as calibration
from edge_app import backends
from edge_app.backends.onnxruntime import OnnxRuntime
from edge_app.inspector import Inspector
from edge_app.model import profiles
from edge_app.model.bundle import Bundle
from edge_app.model.image_limits import ImageLimits
from edge_app.model.profiles import PROFILES, read_profiles
from edge_app.outputs.drift.store import cached_looks
from edge_app.system.errors import LineguardError
from tests.calibration_tool.strip_folders import CPU, change_model


@pytest.fixture
def device(monkeypatch):
    state = SimpleNamespace(bend=lambda scores: scores * np.float32(0.98), built=False, loads=0)

    class Accelerator(OnnxRuntime):
        name = "accelerator"

        @classmethod
        def precisions(cls):
            return {"fp16": "fp32"}

        def __init__(self, graph, precision):
            assert state.built
            state.loads += 1
            super().__init__(graph, "fp32")

        def run(self, tiles):
            return [{"scores": state.bend(tile["scores"])} for tile in super().run(tiles)]

    def build_engine(graph, precision):
        was_built, state.built = state.built, True
        return not was_built

    def entry_points(group, name):
        return [SimpleNamespace(load=lambda: build_engine)] if name == "accelerator" else []

    for module in (backends, profiles):
        known = {"accelerator": Accelerator, "onnxruntime": OnnxRuntime}
        monkeypatch.setattr(module, "all_backends", known.copy)
    monkeypatch.setattr(calibration, "entry_points", entry_points)
    return state


@pytest.fixture
def shipped(lineguard, bundle, data, device):
    """Calibrated on a workstation's CPU, whose data the device has not got."""
    lineguard("calibrate", bundle.path, data, "--risk", "fnr", "--alpha", 0.1, 0.2, *CPU)
    shutil.rmtree(data)
    return bundle


def thresholds(bundle, backend="accelerator"):
    book = read_profiles(bundle)
    return {p.name: p.threshold for p in book.profiles if p.runtime.backend == backend}


def test_the_device_gets_its_own_thresholds_once(lineguard, shipped, device, own_cache):
    workstation = thresholds(shipped, "onnxruntime")
    out = lineguard("commission", shipped.path).out
    for step in (
        "Built a new engine",
        "Parity with the fp32 graph on 24 frames",
        "ms at the median",
    ):
        assert step in out
    assert thresholds(shipped, "onnxruntime") == workstation
    assert thresholds(shipped).keys() == workstation.keys()
    assert all(thresholds(shipped)[name] < workstation[name] for name in workstation)
    with Inspector.open(shipped.path) as inspector:
        assert inspector.profile("fnr-0.1").runtime.backend == "accelerator"
        assert device.loads == 2  # this one, and one that gave the drift reference too
        (kept,) = (own_cache / "drift").iterdir()
        looks = np.load(kept)
        kept.unlink()
        np.testing.assert_array_equal(looks, cached_looks(shipped, inspector.profile("fnr-0.1")))
    device.loads, written = 0, (shipped.path / PROFILES).stat().st_mtime_ns
    assert "All is current" in lineguard("commission", shipped.path).out
    assert (device.loads, (shipped.path / PROFILES).stat().st_mtime_ns) == (0, written)


def test_calibrate_builds_and_checks_the_engine_too(lineguard, bundle, data, device):
    device.bend = np.zeros_like
    assert "does not match" in lineguard("calibrate", bundle.path, data, fails=True).err
    device.bend = np.copy
    assert "Parity" in lineguard("calibrate", bundle.path, data).out


@pytest.mark.parametrize(
    "bend",
    [np.zeros_like, lambda s: s * np.float32(0.9), lambda s: s[:, ::-1], lambda s: s * np.nan],
)
def test_a_wrong_engine_gets_no_profile(lineguard, shipped, device, bend):
    device.bend = bend
    assert "does not match the fp32 graph" in lineguard("commission", shipped.path, fails=True).err
    assert not thresholds(shipped)


def test_a_flipped_detection_now_and_then_is_no_mismatch(lineguard, shipped, device):
    frames = iter(range(1000))
    device.bend = lambda scores: np.ones_like(scores) if next(frames) % 8 == 0 else scores
    assert "the worst by 9" in lineguard("commission", shipped.path).out


def test_a_rebuilt_engine_is_scored_afresh(lineguard, shipped, device):
    lineguard("commission", shipped.path)
    device.built, device.bend = False, np.copy
    lineguard("commission", shipped.path)
    assert thresholds(shipped) == thresholds(shipped, "onnxruntime")


def test_a_rebuilt_engine_that_is_wrong_ends_the_old_profiles(lineguard, shipped, device, tmp_path):
    lineguard("commission", shipped.path)
    copy = Bundle.open(shutil.copytree(shipped.path, tmp_path / "copy"))
    device.built, device.bend = False, np.zeros_like
    for bundle in (shipped, shipped, copy):
        lineguard("commission", bundle.path, fails=True)
        assert not thresholds(bundle)
    device.bend = np.copy
    lineguard("commission", shipped.path)
    assert list(thresholds(shipped)) == ["fnr-0.1", "fnr-0.2"]


def test_a_goal_that_the_device_cannot_meet_fails_once_and_keeps_the_rest(
    lineguard, shipped, device
):
    faint = thresholds(shipped, "onnxruntime")["fnr-0.1"] * 1.02
    device.bend = lambda scores: scores * (scores > faint)
    assert "fnr-0.1 is refused" in lineguard("commission", shipped.path, fails=True).err
    assert "Note: fnr-0.1 is refused" in lineguard("commission", shipped.path).err
    with Inspector.open(shipped.path) as inspector:
        inspector.profile("fnr-0.2")
        with pytest.raises(LineguardError, match="The model is the limit"):
            inspector.profile("fnr-0.1")


def test_what_changes_on_one_runtime_ends_on_the_others(lineguard, shipped, other_data):
    lineguard("commission", shipped.path)
    done = lineguard(
        "calibrate", shipped.path, "--risk", "fnr", "--alpha", 0.2, "--min-area", 9, *CPU
    )
    assert "Run `lineguard commission` there" in done.out
    assert list(thresholds(shipped)) == ["fnr-0.1"]
    lineguard("commission", shipped.path)
    assert {p.goal.min_area for p in read_profiles(shipped).profiles if p.name == "fnr-0.2"} == {9}
    lineguard("calibrate", shipped.path, other_data, *CPU)
    assert not thresholds(shipped)


def test_a_rollback_undoes_the_calibration_and_not_just_the_commissioning(
    lineguard, shipped, other_data
):
    lineguard("commission", shipped.path)
    first = thresholds(shipped)
    lineguard("calibrate", shipped.path, other_data, *CPU)
    lineguard("commission", shipped.path)
    assert thresholds(shipped) != first
    lineguard("rollback", shipped.path)
    assert thresholds(shipped) == first


def test_profiles_of_another_model_are_not_commissioned(lineguard, shipped, other_data):
    change_model(shipped, checks=ImageLimits(min_contrast=5))
    assert "another model" in lineguard("commission", shipped.path, fails=True).err
    lineguard("calibrate", shipped.path, other_data, "--backend", "accelerator")
    assert not thresholds(shipped, "onnxruntime")


def test_an_uncalibrated_bundle_says_so(lineguard, bundle):
    assert "lineguard calibrate" in lineguard("commission", bundle.path, fails=True).err
