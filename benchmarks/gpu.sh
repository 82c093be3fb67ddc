#!/bin/sh
# All that needs an NVIDIA GPU: the tests marked `gpu`, then the GPU benchmark.
#
#     benchmarks/gpu.sh SHARED [--steel-model FILE] [--tile-model FILE] [--fabric-model FILE]
#
# Run it from the repository's root, with the [train,tensorrt,test] extras installed. The tests use
# TensorRT where it is installed, and otherwise a stand-in engine. Both parts run even if one fails.
set -eu
LINEGUARD_TEST_DATA=${1:?Name the folder that holds data/ and models/}
export LINEGUARD_TEST_DATA

# The tests would skip without these, and a skip is no pass.
python3 -c 'import cuda.bindings.driver, pycuda.driver as cuda; cuda.init(); print(cuda.Device(0).name())'
status=0
python3 -m pytest -m gpu --durations=3 --tb=short tests/edge_app/backends \
    tests/export/training/test_train.py || status=$?
python3 -m benchmarks.gpu "$@"
exit $status
