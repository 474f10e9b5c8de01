"""A runtime that gives the simulated builder's plans to ONNX Runtime."""

import functools
import math
import os
import pickle

import numpy as np
import sitecustomize as gpu
import tensorrt_lean as lean

from densecount.runtimes import INPUT, OUTPUT, open_session

_session = functools.cache(open_session)


def _like(real):
    """The stand-in offers nothing that NVIDIA's class does not."""

    def check(stand_in):
        assert {name for name in vars(stand_in) if name[0] != "_"} <= set(dir(real))
        return stand_in

    return check


@_like(lean.IExecutionContext)
class _Context:
    def __init__(self, onnx, bounds, scale):
        self._session, self._bounds, self._addresses = _session(onnx), bounds, {}
        self._scale = scale * (1.02 if os.environ.get("SIMULATED_FAULT") == "miscounts" else 1)

    def set_device_memory(self, address, size):
        gpu.check_room(address, size)
        self._scratch = size

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def set_input_shape(self, name, shape):
        self._shape = shape
        return all(low <= n <= high for n, low, high in zip(shape, *self._bounds, strict=True))

    def get_tensor_shape(self, name):
        return self._shape[0], self._shape[1] // 8, self._shape[2] // 8

    def execute_async_v3(self, stream):
        pixels, density = (gpu.memory[self._addresses[name]] for name in (INPUT, OUTPUT))
        batch = np.frombuffer(pixels, np.uint8, math.prod(self._shape)).reshape(self._shape)

        def run():
            maps = self._session.run(None, {INPUT: batch})[0]
            np.frombuffer(density, np.float32, maps.size)[:] = self._scale * maps.ravel()

        gpu.enqueue(run)
        return stream != 0 and self._scratch >= _Engine.device_memory_size_v2


@_like(lean.ICudaEngine)
class _Engine:
    device_memory_size_v2 = 1024

    def __init__(self, plan):
        self._plan = pickle.loads(plan)

    def create_execution_context(self, strategy):
        return _Context(*self._plan)


@_like(lean.Runtime)
class Runtime:
    def __init__(self, logger):
        assert isinstance(logger, lean.ILogger)

    def deserialize_cuda_engine(self, plan):
        return _Engine(plan)
