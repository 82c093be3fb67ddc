"""An Ultralytics model as a network on each CPU runtime. Its exports are kept in a work folder."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from edge_app.backends.openvino import OpenVINO, import_openvino
from edge_app.backends.processor import usable_cores

Network = Callable[[np.ndarray], list[np.ndarray]]

EXPORT_SIZE = 224, 224


def runtimes() -> list[str]:
    """All that this processor has."""
    return [*(f"OpenVINO {precision}" for precision in OpenVINO.precisions()), "ONNX Runtime fp32"]


def export(model, examples: Sequence[np.ndarray], folder: Path) -> None:
    """Write a `YOLO` for inputs of any size, in fp32 and quantised on the examples."""
    import nncf

    folder.mkdir(parents=True, exist_ok=True)
    if model.task == "semantic":
        # Its export ends in an enlargement and an argmax. Keep the logits before them.
        head = model.model.model[-1]
        head.register_forward_pre_hook(lambda head, _: setattr(head, "export", False))
    shutil.move(model.export(format="onnx", imgsz=EXPORT_SIZE, dynamic=True), folder / "fp32.onnx")

    # As its own int8 export does it: NNCF's mixed preset, and box decoding left alone.
    nncf.disable_logging()
    openvino = import_openvino()
    graph = openvino.Core().read_model(folder / "fp32.onnx")
    names = [op.get_friendly_name() for op in graph.get_ops()]
    decoding = [name for name in names if name.rpartition("/")[0] == "/model.23"]
    quantised = nncf.quantize(
        graph,
        nncf.Dataset(examples),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(examples),
        ignored_scope=nncf.IgnoredScope(names=decoding, types=["Sigmoid"], validate=False),
    )
    openvino.save_model(quantised, folder / "int8.xml", compress_to_fp16=False)


def is_exported(folder: Path) -> bool:
    return (folder / "int8.xml").exists()


def save_untrained(name: str, examples: Sequence[np.ndarray], path: Path) -> None:
    """The model at its lightest: one class, and only the examples' channels.

    Its batch norms are set from the examples. Otherwise activations would fade from layer to
    layer towards denormal numbers, on which a processor is slower than on a trained model's.
    """
    from ultralytics.nn.tasks import SegmentationModel, SemanticSegmentationModel

    torch.manual_seed(0)
    images = torch.from_numpy(np.concatenate(examples))
    semantic = name.endswith("-sem")
    build = SemanticSegmentationModel if semantic else SegmentationModel
    model = build(f"{name}.yaml", ch=images.shape[1], nc=1, verbose=False).train()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model(images)
    path.parent.mkdir(parents=True, exist_ok=True)
    model.task = "semantic" if semantic else "segment"
    torch.save({"model": model.eval(), "train_args": {"task": model.task}}, path)


def load_network(folder: Path, shape: tuple[int, int, int], runtime: str) -> Network:
    """Compiled for one input of (channels, height, width), with every core."""
    if runtime.startswith("ONNX"):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = usable_cores()
        for name, length in zip(("batch", "height", "width"), (1, *shape[1:]), strict=True):
            options.add_free_dimension_override_by_name(name, length)
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(folder / "fp32.onnx", options)
        return lambda image: session.run(None, {"images": image})
    core = import_openvino().Core()
    model = core.read_model(folder / ("int8.xml" if runtime.endswith("int8") else "fp32.onnx"))
    model.reshape([1, *shape])
    # With int8, the layers that stay in floating point get OpenVINO's own choice.
    hint = {"INFERENCE_PRECISION_HINT": "f32"} if runtime.endswith("fp32") else {}
    compiled = core.compile_model(model, "CPU", {"PERFORMANCE_HINT": "LATENCY", **hint})
    request = compiled.create_infer_request()
    return lambda image: [*request.infer(image, share_inputs=True, share_outputs=True).values()]
