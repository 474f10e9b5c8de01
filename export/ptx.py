"""The kernel compiled ahead of time, within what TensorRT's launcher can do."""

import re
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from densecount.errors import ModelError
from densecount.gpu.kernel import Tiles, adaptive_conv

MAX_SHARED_BYTES = 48 * 1024  # TensorRT does not ask the driver for more
# A CUDA 13.0 driver reads PTX up to 9.0, and would refuse a newer one only when the engine runs.
_PTX_VERSION, _PTX_OF_NEWER_GPUS = 87, {103: 88, 110: 90, 121: 88}
_SCRATCH_POINTERS = 2  # which Triton appends to every kernel's arguments


class Layer(NamedTuple):
    """All that the compiled code depends on."""

    inputs: int
    outputs: int
    half: bool
    channels_last: bool


@dataclass(frozen=True)
class Kernel:
    name: str
    ptx: str
    tiles: Tiles
    threads: int
    shared_bytes: int


def layouts(inputs: int, outputs: int) -> list[bool]:
    """The values of channels_last that suit a layer: TensorRT would pad channels to eights."""
    return [True, False] if inputs % 8 == outputs % 8 == 0 else [False]


@cache
def compile_kernel(layer: Layer, sm: int) -> Kernel:
    """`sm` is a compute capability, such as 86."""
    tiles = Tiles.choose(layer.inputs, layer.outputs, layer.half, sm)
    values = "*fp16" if layer.half else "*fp32"
    arguments = {"x": values, "rate": "*fp32", "weight": values, "bias": values}
    arguments |= {"pixels": "i32", "height": "i32", "width": "i32", "y": values}
    constants = tiles.constants(layer.inputs, layer.outputs, layer.channels_last)
    # Without a promise of alignment, every load would take one element.
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, kind in enumerate(arguments.values())
        if kind.startswith("*")
    }
    signature = arguments | dict.fromkeys(constants, "constexpr")
    compiled = triton.compile(
        ASTSource(adaptive_conv, signature, constants, aligned),
        target=GPUTarget("cuda", sm, 32),
        options=tiles.options | {"ptx_version": _PTX_OF_NEWER_GPUS.get(sm, _PTX_VERSION)},
    )
    facts = compiled.metadata
    if facts.shared > MAX_SHARED_BYTES or facts.global_scratch_size or facts.profile_scratch_size:
        raise ModelError(f"the kernel for {layer} on sm_{sm} needs more memory than TensorRT gives")
    ptx = _drop_scratch_pointers(compiled.asm["ptx"], facts.name, len(arguments))
    return Kernel(facts.name, ptx, tiles, 32 * facts.num_warps, facts.shared)


def _drop_scratch_pointers(ptx: str, name: str, arguments: int) -> str:
    """TensorRT passes only the declared arguments."""
    for index in range(arguments, arguments + _SCRATCH_POINTERS):
        ptx = re.sub(rf",\s*\.param [^,)]* {name}_param_{index}\b", "", ptx)
    if {int(index) for index in re.findall(rf"{name}_param_(\d+)", ptx)} != set(range(arguments)):
        raise ModelError(f"Triton {triton.__version__} gives the kernel unexpected arguments")
    return ptx
