import subprocess
import sys
from importlib.util import find_spec
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from edge_app.backends import fastest_runtime, open_backend, openvino
from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle
from edge_app.sources.simulator import SimulatedStrip
from edge_app.system.errors import LineguardError
from tests.stand_ins import contrast_bundle

needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is not installed")


@needs_openvino
def test_tiles_run_side_by_side_keep_their_order_and_their_scores(tmp_path):
    bundle = contrast_bundle(tmp_path / "bundle", input_size=(128, 96))
    frames = [SimulatedStrip(defect_rate=1).frame(i)[0] for i in range(2)]
    runs = []
    for backend in ("onnxruntime", "openvino"):
        inspector = Inspector(bundle, fastest_runtime(bundle, backend))
        maps = [inspector.score(frame) for frame in frames]
        runs.append([each.values for each in maps])
    np.testing.assert_allclose(*runs, atol=1e-4)


@needs_openvino
@pytest.mark.parametrize("tiles", [1, 3])
def test_scores_do_not_depend_on_what_else_is_in_flight(tmp_path, monkeypatch, tiles):
    monkeypatch.setattr(openvino, "usable_cores", lambda: 2)
    monkeypatch.setattr(openvino, "_QUEUED", 2)
    bundle = contrast_bundle(tmp_path / "bundle", (32 + 64 * tiles, 48), input_size=(96, 48))
    backend = open_backend(bundle, fastest_runtime(bundle, "openvino", "fp32"))
    frames = np.random.default_rng(0).integers(0, 256, (6, tiles, 1, 48, 96, 1), np.uint8)
    expected = [[tile["scores"] for tile in backend.run(frame)] for frame in frames]
    assert backend.depth == (3 if tiles == 1 else 2)
    pending = [backend.submit(frame) for frame in frames]
    pending[1] = None  # dropped
    spoilt = backend.submit(frames[0][..., :7, :])
    for index in (4, 0, 5, 2, 3):
        assert np.array_equal([tile["scores"] for tile in pending[index]()], expected[index])
        assert np.array_equal(backend.run(frames[1])[0]["scores"], expected[1][0])
    with pytest.raises(ValueError, match="broadcast"):
        spoilt()
    monkeypatch.setattr(backend, "run", lambda tiles: "with every core")
    assert backend.submit(frames[0])() == "with every core"


@needs_openvino
@pytest.mark.parametrize("gain", [0, 0.4])
def test_frames_share_the_cores_only_if_that_is_seen_to_change_no_bit(tmp_path, monkeypatch, gain):
    monkeypatch.setattr(openvino, "usable_cores", lambda: 2)
    monkeypatch.setenv("LINEGUARD_CACHE", str(tmp_path / "cache"))
    run = openvino._Streams.run

    def rounded_otherwise(streams, tiles):
        scores = run(streams, tiles)[0]["scores"]
        return [{"scores": np.nextafter(scores, 1) if gain and streams.count == 2 else scores}]

    monkeypatch.setattr(openvino._Streams, "run", rounded_otherwise)
    bundle = contrast_bundle(tmp_path / "bundle", (96, 48), gain)  # a gain of 0 shows nothing
    assert open_backend(bundle, fastest_runtime(bundle, "openvino", "fp32")).depth == 2


@pytest.mark.parametrize(
    ("odd_tile", "extra", "agree"),
    [(None, {}, True), (15, {}, False), (None, {"detections": 0}, False)],
)
def test_a_lower_precision_must_agree_on_many_tiles(odd_tile, extra, agree):
    def streams(odd):
        numbers = count()

        def run(tiles):
            return [{"scores": tiles[0][0, 0] + (next(numbers) == odd), **extra}]

        return SimpleNamespace(input_shape=(1, 1024, 1024, 1), run=run)

    other = streams(odd_tile)
    assert openvino._agree(streams(None), lambda: other, rounded=True) is agree


@needs_openvino
def test_a_lone_tile_of_several_gets_every_core_and_the_trial_is_made_once(tmp_path, monkeypatch):
    monkeypatch.setattr(openvino, "usable_cores", lambda: 2)
    bundle = contrast_bundle(tmp_path / "bundle", (160, 48), input_size=(96, 48))
    tiles = np.random.default_rng(0).integers(0, 256, (2, 1, 48, 96, 1), np.uint8)
    for _ in range(2):
        backend = open_backend(bundle, fastest_runtime(bundle, "openvino", "fp32"))
        assert np.array_equal(backend.run(tiles[:1])[0]["scores"], backend.run(tiles)[0]["scores"])
        assert (backend._alone.count, backend._single.count) == (2, 1)
        monkeypatch.setattr(openvino, "_agree", None)


@needs_openvino
@pytest.mark.skipif(not find_spec("torch"), reason="export needs torch")
@pytest.mark.parametrize(("precision", "kind"), [("fp32", "f32"), ("bf16", "bf16")])
def test_openvino_keeps_the_precision_and_shapes_that_it_reports(stock_bundle, precision, kind):
    if precision not in openvino.OpenVINO.precisions():
        pytest.skip(f"this CPU has no {precision}")
    bundle = Bundle.open(stock_bundle)
    backend = open_backend(bundle, fastest_runtime(bundle, "openvino", precision))
    ran = {}
    for node in backend.compiled.get_runtime_model().get_ordered_ops():
        facts = node.get_rt_info()
        ran.setdefault(facts["layerType"].value, set()).add(facts["runtimePrecision"].value)
    assert ran["Convolution"] == {kind}
    assert ran["TopK"] == {"f32"}
    (outputs,) = backend.run([np.zeros(tuple(backend.compiled.input().shape)[1:], np.uint8)])
    assert outputs["scores"].shape == (1, 200, 200)  # as declared, whatever compiling made of it
    assert outputs.keys() == {"scores", "detections", "budget_full"}


@needs_openvino
def test_openvino_is_loaded_without_its_telemetry():
    code = (
        "import sys; from edge_app.backends.openvino import import_openvino; import_openvino(); "
        "print([n for n, m in sys.modules.items() if m and n.startswith('openvino_telemetry')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_precision_that_would_not_really_run_is_refused(tmp_path):
    with pytest.raises(LineguardError, match="Choose --precision from fp32"):
        fastest_runtime(contrast_bundle(tmp_path / "bundle"), "onnxruntime", "fp16")
