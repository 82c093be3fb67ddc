"""A stand-in for the `tensorrt` module, for a GPU with no TensorRT.

Its "engine" is the ONNX graph itself, which torch runs on the stream and the device addresses
that the backend hands over. So pycuda's buffers, the stream and the graph capture are all real.
"""

from enum import IntEnum
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import torch

from edge_app.backends.torch_graph import TorchGraph

__version__ = "10.3.0.stand-in"

BuilderFlag = IntEnum("BuilderFlag", ["TF32"])
NetworkDefinitionCreationFlag = IntEnum("NetworkDefinitionCreationFlag", ["STRONGLY_TYPED"])
nptype = np.dtype


class Logger:
    ERROR = 1

    def __init__(self, severity):
        pass


class Builder:
    def __init__(self, logger):
        pass

    def create_builder_config(self):
        return Mock(**{"create_timing_cache.return_value.serialize.return_value": b"timings"})

    def create_network(self, flags):
        return SimpleNamespace()

    def build_serialized_network(self, network, config):
        return network.content


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, content):
        self._network.content = content
        return True


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, plan):
        return None if plan == b"from another build" else ICudaEngine(plan)


class ICudaEngine:
    def __init__(self, plan):
        self._graph = TorchGraph(plan, "cuda")
        frame = torch.zeros(self._graph.input_shape, dtype=torch.uint8, device="cuda")
        tensors = {**self._graph(frame), "frame": frame}
        self._arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    @property
    def num_io_tensors(self):
        return len(self._arrays)

    def get_tensor_name(self, index):
        return list(self._arrays)[index]

    def get_tensor_shape(self, name):
        return self._arrays[name].shape

    def get_tensor_dtype(self, name):
        return self._arrays[name].dtype

    def create_execution_context(self):
        return IExecutionContext(self._graph, self._arrays)


class IExecutionContext:
    def __init__(self, graph, arrays):
        self._graph, self._arrays, self._tensors = graph, arrays, {}

    def set_tensor_address(self, name, address):
        like = self._arrays[name]
        interface = {"shape": like.shape, "typestr": like.dtype.str, "data": (address, False)}
        memory = SimpleNamespace(__cuda_array_interface__={**interface, "version": 2})
        self._tensors[name] = torch.as_tensor(memory, device="cuda")
        return True

    def execute_async_v3(self, stream):
        with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
            for name, values in self._graph(self._tensors["frame"]).items():
                self._tensors[name].copy_(values)
        return True
