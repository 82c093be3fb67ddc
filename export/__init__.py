"""From a trained model to a bundle: the fixed-shape graph, ONNX, precision and engines."""

import edge_app  # noqa: F401 - turns off ONNX Runtime's telemetry before it is imported
