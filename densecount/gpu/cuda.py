"""The little of CUDA's driver API that running an engine takes. It uses the first visible GPU."""

import ctypes
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver
from numpy.typing import DTypeLike, NDArray

from densecount.errors import ModelError


class Device(NamedTuple):
    name: str
    sm: int  # compute capability, such as 86
    context: Any  # the primary one, which TensorRT shares


def checked(result: tuple[Any, ...]) -> Any:
    """Every call returns its status, and then what it made."""
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise ModelError(f"the CUDA driver reports {result[0].name}")
    return result[-1]


@cache
def device() -> Device:
    checked(driver.cuInit(0))
    handle, kinds = checked(driver.cuDeviceGet(0)), driver.CUdevice_attribute
    major, minor = (
        checked(driver.cuDeviceGetAttribute(kind, handle))
        for kind in (
            kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    name = checked(driver.cuDeviceGetName(256, handle)).partition(b"\0")[0].decode()
    return Device(name, 10 * major + minor, checked(driver.cuDevicePrimaryCtxRetain(handle)))


def use_device() -> None:
    """Each thread has its own current context."""
    checked(driver.cuCtxSetCurrent(device().context))


class Stream:
    """A stream, and the buffers and graphs made through it, which are freed with it."""

    def __init__(self) -> None:
        use_device()
        self._undo = ExitStack()
        weakref.finalize(self, self._undo.close).atexit = False
        flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        self.handle = self._own(driver.cuStreamCreate(flags), driver.cuStreamDestroy)

    def _own(self, result: tuple[Any, ...], free: Callable[[Any], object]) -> Any:
        made = checked(result)
        self._undo.callback(free, made)
        return made

    def allocate(self, size: int) -> int:
        """The address of `size` bytes on the GPU."""
        return int(self._own(driver.cuMemAlloc(max(size, 1)), driver.cuMemFree))

    def pinned(self, items: int, dtype: DTypeLike) -> NDArray[Any]:
        """Host memory that the GPU copies without the driver's help."""
        size = items * np.dtype(dtype).itemsize
        address = self._own(driver.cuMemAllocHost(size), driver.cuMemFreeHost)
        return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), dtype)

    def upload(self, host: NDArray[Any], address: int) -> None:
        checked(driver.cuMemcpyHtoDAsync(address, host.ctypes.data, host.nbytes, self.handle))

    def download(self, address: int, host: NDArray[Any]) -> None:
        checked(driver.cuMemcpyDtoHAsync(host.ctypes.data, address, host.nbytes, self.handle))

    def wait(self) -> None:
        checked(driver.cuStreamSynchronize(self.handle))

    def capture(self, enqueue: Callable[[], None]) -> Any:
        """A CUDA graph of what `enqueue` puts on this stream."""
        enqueue()  # a first run may allocate, which is forbidden during capture
        self.wait()
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        checked(driver.cuStreamBeginCapture(self.handle, mode))
        try:
            enqueue()
        finally:
            ended = driver.cuStreamEndCapture(self.handle)
        graph = self._own(ended, driver.cuGraphDestroy)
        return self._own(driver.cuGraphInstantiate(graph, 0), driver.cuGraphExecDestroy)

    def replay(self, graph: Any) -> None:
        checked(driver.cuGraphLaunch(graph, self.handle))
