import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser
from onnxruntime import quantization
from scipy.special import expit, softmax

from calibration_tool.method.grid import THRESHOLDS
from edge_app.backends import fastest_runtime
from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle
from edge_app.system.errors import NotInspected
from tests.tensorrt_rtx import refusals

FRAME = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
STATED = "--layout nchw --colour rgb --mean 120,110,100 --std 60 --frame-size 64x48"
UNET = """
    first = Conv<pads=[1,1,1,1]>(image, down)  near = Relu(first)
    small = MaxPool<kernel_shape=[2,2], strides=[2,2]>(near)
    far = ConvTranspose<strides=[2,2]>(small, up)
    both = Concat<axis=1>(near, far)  logits = Conv(both, last)
"""


def unet(
    classes=1,
    end="y = Identity(logits)",
    outputs="float[n,c,h,w] y",
    start="image = Identity(x)",
    takes="float[n,3,h,w]",
    weights=np.float32,
    opset=18,
):
    header = f'<ir_version: 8, opset_import: ["": {opset}]> g ({takes} x) => ({outputs})'
    model = parser.parse_model(f"{header} {{ {start} {UNET} {end} }}")
    random = np.random.default_rng(0)
    shapes = {"down": (8, 3, 3, 3), "up": (8, 8, 2, 2), "last": (classes, 16, 1, 1)}
    for name, shape in shapes.items():
        values = random.normal(0, 0.2, shape).astype(np.float16).astype(weights)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model


def constant(name, value):
    return f"{name} = Constant<value=float {{{float(value)}}}>() "


def normalised(pixels):
    return ((pixels - [120, 110, 100]) / 60).astype(np.float32).transpose(2, 0, 1)[None]


def run(model, pixels=FRAME[..., ::-1]):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {"x": normalised(pixels)})[0][0]


def scores_of(bundle, backend="onnxruntime", precision="fp32"):
    return Inspector(bundle, fastest_runtime(bundle, backend, precision)).score(FRAME).values


@pytest.fixture
def wrap(lineguard, tmp_path):
    """Gives the bundle and what was printed, or with `fails` the message."""

    def call(model, options="", fails=False):
        onnx.save(model, tmp_path / "m.onnx")
        arguments = f"{STATED} --output logits {options}".split()
        said = lineguard(
            "wrap", tmp_path / "m.onnx", "--out", tmp_path / "b", *arguments, fails=fails
        )
        return said.err if fails else (Bundle.open(tmp_path / "b"), said.out)

    return call


CHANNELS_LAST = {
    "takes": "float[n,h,w,3]",
    "start": "image = Transpose<perm=[0,3,1,2]>(x)",
    "end": "y = Transpose<perm=[0,2,3,1]>(logits)",
    "outputs": "float[n,h,w,c] y",
}


@pytest.mark.parametrize(
    ("classes", "form", "options", "score"),
    [
        (1, {"opset": 11}, "", lambda y: expit(y[0])),
        (1, {}, "--colour bgr", lambda y: expit(y[0])),
        (3, {}, "--background 0", lambda y: 1 - softmax(y, 0)[0]),
        (3, CHANNELS_LAST, "--background 2 --layout nhwc", lambda y: 1 - softmax(y, 0)[2]),
        (3, {}, "--background none", lambda y: expit(y).max(0)),
        (
            3,
            {"end": "y = Softmax<axis=1>(logits)"},
            "--background 0 --output probabilities",
            lambda y: 1 - softmax(y, 0)[0],
        ),
    ],
)
def test_a_wrapped_model_scores_as_it_did(wrap, classes, form, options, score):
    bundle, _ = wrap(unet(classes, **form), options)
    expected = score(run(unet(classes), FRAME if "bgr" in options else FRAME[..., ::-1]))
    assert list(bundle.manifest.graphs) == ["fp32", "fp16"]
    for backend in ("onnxruntime", "openvino"):
        np.testing.assert_allclose(scores_of(bundle, backend), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ({"takes": "float16[n,3,h,w]", "outputs": "float16[n,c,h,w] y", "weights": np.float16}, ""),
        ({"takes": "double[n,3,h,w]", "outputs": "double[n,c,h,w] y", "weights": np.float64}, ""),
        (
            {
                "start": "image = Cast<to=10>(x)",
                "end": "y = Cast<to=1>(logits)",
                "weights": np.float16,
            },
            "",
        ),
        (
            {
                "takes": "uint8[n,3,h,w]",
                "start": "m = Constant<value=float[3,1,1] {120,110,100}>() f = Cast<to=1>(x) "
                f"{constant('s', 60)} d = Sub(f, m) image = Div(d, s)",
            },
            "--mean 0 --std 1",
        ),
    ],
    ids=["fp16", "fp64", "fp16-inside", "uint8"],
)
def test_a_model_in_another_precision_wraps(wrap, form, options):
    bundle, _ = wrap(unet(**form), options)
    for backend in ("onnxruntime", "openvino"):
        np.testing.assert_allclose(scores_of(bundle, backend), expit(run(unet())[0]), atol=1e-5)


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("QDQ", "QUInt8"),
        ("QDQ", "QInt8"),
        ("QOperator", "QUInt8"),
        ("QOperator", "QInt8"),
        ("dynamic", "QUInt8"),
        ("integer-output", "QUInt8"),
    ],
)
def test_a_quantised_model_wraps_and_every_backend_agrees(wrap, tmp_path, form, kind):
    class Frames(quantization.CalibrationDataReader):
        frames = iter([{"x": normalised(FRAME)}])

        def get_next(self):
            return next(self.frames, None)

    source, target = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
    onnx.save(unet(), source)
    kind = quantization.QuantType[kind]
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, weight_type=kind)
    else:
        written = quantization.QuantFormat["QDQ" if form == "QDQ" else "QOperator"]
        options = {"activation_type": kind, "weight_type": kind, "per_channel": form == "QDQ"}
        quantization.quantize_static(source, target, Frames(), written, **options)
    model = onnx.load(target)
    expected = expit(run(model)[0])
    if form == "integer-output":
        last = next(node for node in reversed(model.graph.node) if node.op_type == "QLinearConv")
        model.graph.output[0].name = last.output[0]
        model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    bundle, _ = wrap(model)
    scores = scores_of(bundle)
    assert np.abs(scores - expected).mean() < 0.005 < expected.std() / 10
    np.testing.assert_allclose(scores_of(bundle, "openvino"), scores, atol=1e-5)
    assert not refusals(bundle.graph("fp16").content)


SIDE_HEAD = {
    "end": "y = Identity(logits) aux = Neg(logits)",
    "outputs": "float[n,c,h,w] y, float[n,c,h,w] aux",
}
ANOMALIB = {
    "end": f"{constant('t', 1)} map = Identity(logits) mask = Greater(map, t) "
    "peak = ReduceMax<axes=[1,2,3], keepdims=0>(map) spare = Cast<to=1>(mask)",
    "outputs": "float[n] peak, bool[n,c,h,w] mask, float[n,c,h,w] spare, float[n,c,h,w] map",
    "opset": 17,
}


@pytest.mark.parametrize(
    ("form", "options", "name", "sign"),
    [(SIDE_HEAD, "", "y", 1), (SIDE_HEAD, "--map aux", "aux", -1), (ANOMALIB, "", "map", 1)],
)
def test_the_map_is_found_among_several_outputs(wrap, form, options, name, sign):
    bundle, said = wrap(unet(**form), options)
    assert f"the logits in '{name}'" in said
    np.testing.assert_allclose(scores_of(bundle), expit(sign * run(unet())[0]), atol=1e-5)
    graph = onnx.load_from_string(bundle.graph("fp32").content).graph
    operators = [node.op_type for node in graph.node]
    assert "Greater" not in operators and operators.count("ReduceMax") == 1  # the summary's


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_a_distance_keeps_its_order_and_resolution_at_any_scale(wrap, scale):
    model = unet(end=f"{constant('k', scale)} size = Abs(logits) y = Mul(size, k)")
    bundle, _ = wrap(model, "--output distances")
    distances = run(model).ravel()
    order = distances.argsort()[30:]  # without the few that are zero but for rounding
    for backend in ("onnxruntime", "openvino"):
        scores = scores_of(bundle, backend).ravel()[order]
        assert np.diff(scores).min() > -1e-6
        farther = np.searchsorted(distances[order], distances[order] * 1.02)
        columns, has_one = np.searchsorted(THRESHOLDS, scores), farther < len(order)
        assert (columns[farther[has_one]] > columns[has_one]).all()


@pytest.mark.parametrize("output", ["logits", "distances"])
def test_a_nan_in_a_wrapped_model_is_not_a_score(wrap, output):
    """The root is real on the made-up tiles, and not where red is far below the other colours."""
    end = (
        "w = Constant<value=float[1,3,1,1] {1,-0.5,-0.5}>() tint = Conv(image, w) "
        f"mean = GlobalAveragePool(tint) {constant('k', 2)} lifted = Add(mean, k) "
        "root = Sqrt(lifted) y = Add(logits, root)"
    )
    bundle, _ = wrap(unet(end=end), f"--output {output}")
    cyan = (FRAME // 4 + np.array([190, 190, 0], np.uint8)).astype(np.uint8)
    for backend in ("onnxruntime", "openvino"):
        inspector = Inspector(bundle, fastest_runtime(bundle, backend, "fp32"))
        assert inspector.score(FRAME).peak > 0
        with pytest.raises(NotInspected, match="NaN"):
            inspector.score(cyan)


def test_faint_probabilities_keep_their_fp16_graph(wrap):
    end = f"{constant('k', 17)} low = Sub(logits, k) y = Sigmoid(low)"
    assert "fp16" in wrap(unet(end=end), "--output probabilities")[0].manifest.graphs


def test_a_model_that_overflows_fp16_wraps_without_it(wrap):
    bundle, said = wrap(unet(end=f"{constant('k', 1e6)} y = Mul(logits, k)"))
    assert list(bundle.manifest.graphs) == ["fp32"] and "left out: The fp16 graph overflows" in said


FIXED = {"takes": "float[1,3,32,32]"}
ARG_MAX = {"classes": 3, "end": "y = ArgMax<axis=1>(logits)", "outputs": "int64[n,c,h,w] y"}


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        ({}, "--output probabilities", "not probabilities"),
        ({"end": "y = Sigmoid(logits)"}, "", "pass --output probabilities"),
        ({"end": "a = Abs(logits) y = Neg(a)"}, "--output distances", "not distances"),
        ({"classes": 3}, "", "--background"),
        ({}, "--background 0", "one output channel"),
        (FIXED, "", "--fit"),
        (FIXED, "--layout nhwc", "stated --layout"),
        ({}, "--frame-size 63x47", "Try another --tile"),
        ({}, "--mean 1,2", "--mean needs"),
        ({"takes": "uint8[n,3,h,w]", "start": "image = Cast<to=1>(x)"}, "", "--mean 0 --std 1"),
        (ARG_MAX, "", "labels, from ArgMax"),
        ({"classes": 3, "end": "a = ArgMax<axis=1>(logits) y = Cast<to=1>(a)"}, "", "from ArgMax"),
        ({"end": "y = MaxPool<kernel_shape=[9,9]>(logits)"}, "", "No output is a map"),
        (SIDE_HEAD, "--map out", "outputs: y, aux"),
        (SIDE_HEAD | {"end": "y = Neg(logits) aux = Neg(small)"}, "", "Choose a --map: y, aux"),
    ],
)
def test_nothing_is_guessed(wrap, form, options, message):
    assert message in wrap(unet(**form), options, fails=True)


def test_a_strips_edges_are_an_option(wrap):
    assert "--edge-margin needs --edges" in wrap(unet(), "--edge-margin 3", fails=True)
    bundle, said = wrap(unet(), "--edges LEFT --edge-margin 0 --no-fp16")
    assert dict(bundle.model.preprocessing.edges) == {"sides": "left", "margin": 0}
    assert "left, with a margin of 0 pixels" in said


def test_a_file_that_is_not_onnx_is_refused(lineguard, tmp_path):
    (tmp_path / "m.onnx").write_text("not a model")
    arguments = tmp_path / "m.onnx", "--out", tmp_path / "b", *f"{STATED} --output logits".split()
    assert "not a usable ONNX model" in lineguard("wrap", *arguments, fails=True).err
