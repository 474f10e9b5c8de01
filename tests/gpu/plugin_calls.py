"""The plugin, called through NVIDIA's Python layer in the order that the builder calls it."""

from types import SimpleNamespace

import pytest
import tensorrt as trt

from export import plugin as definition
from export.ptx import Layer, compile_kernel


class _Scalars(dict):
    nbSymExprs = None


def create():
    namespace, name = definition.PLUGIN_ID.split("::")
    creator = trt.get_plugin_registry().get_creator(name, "1", namespace)
    request = trt.QuickPluginCreationRequest.STRICT_AOT  # what the node's aot=1 asks for
    return creator.create_plugin(name, namespace, [], trt.TensorRTPhase.BUILD, request)


def describe(shapes, offers):
    return [
        trt.DynamicPluginTensorDesc(
            desc=SimpleNamespace(dims=shape, type=offer.type, format=offer.format, scale=1)
        )
        for shape, offer in zip(shapes, offers, strict=True)
    ]


@pytest.mark.parametrize(
    ("dtype", "inputs", "outputs", "layouts"),
    [
        (trt.float16, 64, 64, ["HWC8", "LINEAR"]),
        (trt.float16, 512, 512, ["HWC8", "LINEAR"]),
        (trt.float32, 16, 8, ["HWC", "LINEAR"]),
        (trt.float16, 16, 12, ["LINEAR"]),
    ],
)
def test_types_shapes_formats_and_launch(dtype, inputs, outputs, layouts):
    plugin, builder = create(), trt.IExprBuilder()
    types = [dtype, trt.float32, dtype, dtype, dtype]
    shapes = [(3, inputs, 5, 9), (3, 1, 5, 9), (outputs, inputs, 3, 3), (outputs,)]
    assert plugin.get_output_data_types(types[:4], list(map(len, shapes))) == [dtype]
    symbols = [list(map(builder.constant, shape)) for shape in shapes]
    (y,) = plugin.get_output_shapes(symbols, [], builder)
    shapes.append(tuple(side.value for side in y))
    assert shapes[4] == (3, outputs, 5, 9)

    plain = [trt.PluginTensorDesc(type=kind, format=trt.TensorFormat.LINEAR) for kind in types]
    offered = plugin.get_supported_format_combinations(describe(shapes, plain), 4)
    assert len(offered) == 5 * len(layouts)
    for index, name in enumerate(layouts):
        offers = offered[5 * index : 5 * index + 5]
        assert [offer.type for offer in offers] == types
        assert [offer.format.name for offer in offers] == [name, "LINEAR", name, "LINEAR", name]

        tensors, launch, scalars = describe(shapes, offers), SimpleNamespace(), _Scalars()
        plugin.configure_plugin(tensors[:4], tensors[4:])
        assert plugin.get_valid_tactics() == []
        plugin.set_tactic(0)
        plugin.get_launch_params(symbols, tensors, 4, launch, scalars, builder)
        kernel = compile_kernel(Layer(inputs, outputs, dtype == trt.float16, name != "LINEAR"), 86)
        chosen = plugin.get_kernel(offers[:4], offers[4:])
        assert chosen == (b"adaptive_conv", kernel.ptx.encode())
        assert [scalars[i].expr.value for i in range(scalars.nbSymExprs)] == [3 * 5 * 9, 5, 9]
        assert {key: size.expr.value for key, size in vars(launch).items()} == {
            "grid_x": {32: 5, 64: 3}[kernel.tiles.pixels],
            "grid_y": 2 if outputs == 512 else 1,
            "grid_z": 1,
            "block_x": kernel.threads,
            "block_y": 1,
            "block_z": 1,
            "shared_mem": kernel.shared_bytes,
        }
