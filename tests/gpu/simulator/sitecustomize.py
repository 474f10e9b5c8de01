"""With this folder on PYTHONPATH, a process has a simulated GPU, whose memory is the host's.

Work waits in the stream until it is synchronised, so a result that is read early is wrong.
SIMULATED_GPU is the card's name. It is lost while the file SIMULATED_LOSS exists.
"""

import contextlib
import ctypes
import os
import threading
from pathlib import Path

from cuda.bindings import driver
from cuda.pathfinder import DynamicLibNotFoundError

from densecount import selection

selection.has_driver = lambda: True
memory, pending, thread = {}, [], threading.local()


def enqueue(work):
    assert thread.context, "this thread has no current context"
    getattr(thread, "captured", pending).append(work)


def check_room(address, size):
    assert size <= len(memory[int(address)]), "past the end of a buffer"


def _allocate(size):
    block = ctypes.create_string_buffer(size)
    memory[ctypes.addressof(block)] = block
    return ctypes.addressof(block)


def _copy(to, source, size, _):
    check_room(to, size)
    check_room(source, size)
    enqueue(lambda: ctypes.memmove(to, source, size))


def _synchronise(_):
    assert not hasattr(thread, "captured"), "waiting during a capture"
    while pending:
        pending.pop(0)()


def _keep_graph(_):
    graph = vars(thread).pop("captured")
    memory[id(graph)] = graph
    return driver.CUgraph(id(graph))


def _simulate(name, behave):
    real = getattr(driver, name)

    def call(*arguments):
        # The real binding checks the arguments' number and types before it looks for the driver.
        with contextlib.suppress(DynamicLibNotFoundError):
            real(*arguments)
        if Path(os.environ.get("SIMULATED_LOSS", "/nowhere")).exists():
            return (driver.CUresult.CUDA_ERROR_UNKNOWN,)
        return driver.CUresult.CUDA_SUCCESS, behave(*arguments)

    setattr(driver, name, call)


for name, behave in {
    "cuInit": lambda flags: None,
    "cuDeviceGet": driver.CUdevice,
    "cuDeviceGetAttribute": lambda kind, device: 8 if kind.name.endswith("MAJOR") else 6,
    "cuDeviceGetName": lambda *_: os.environ.get("SIMULATED_GPU", "Sim 1").encode() + b"\0 ",
    "cuDevicePrimaryCtxRetain": lambda device: driver.CUcontext(1),
    "cuCtxSetCurrent": lambda context: setattr(thread, "context", int(context)),
    "cuStreamCreate": lambda flags: driver.CUstream(7),
    "cuStreamSynchronize": _synchronise,
    "cuMemAlloc": lambda size: driver.CUdeviceptr(_allocate(size)),
    "cuMemAllocHost": _allocate,
    "cuMemcpyHtoDAsync": _copy,
    "cuMemcpyDtoHAsync": _copy,
    "cuStreamBeginCapture": lambda *_: setattr(thread, "captured", []),
    "cuStreamEndCapture": _keep_graph,
    "cuGraphInstantiate": lambda graph, flags: driver.CUgraphExec(int(graph)),
    "cuGraphLaunch": lambda graph, stream: list(map(enqueue, memory[int(graph)])),
    **dict.fromkeys(["cuMemFree", "cuMemFreeHost", "cuGraphExecDestroy"], lambda made: None),
    **dict.fromkeys(["cuStreamDestroy", "cuGraphDestroy"], lambda made: None),
}.items():
    _simulate(name, behave)
