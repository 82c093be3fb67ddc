"""Measurements of speed, accuracy and endurance. Run each as `python -m benchmarks.NAME`."""

import edge_app  # noqa: F401 - turns off ONNX Runtime's telemetry before it is imported
