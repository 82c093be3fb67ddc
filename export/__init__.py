"""From a trained model to a bundle: the fixed-shape graph, ONNX, precision and engines."""
