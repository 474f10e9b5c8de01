"""An ONNX graph to TensorRT plans. Precision is the graph's: the network is strongly typed."""

import tensorrt as trt

from densecount.errors import ModelError
from densecount.gpu.shapes import Shape
from densecount.gpu.tensorrt_runtime import LOG, require
from densecount.runtimes import INPUT


class Planner:
    """Its plans have the plugin only if export.plugin was imported before they are built."""

    def __init__(self, onnx: bytes) -> None:
        self._onnx, self._builder = onnx, trt.Builder(LOG)

    def build(self, smallest: Shape, usual: Shape, largest: Shape, plugin_layers: int) -> bytes:
        flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        network = require(self._builder.create_network(flags), "create a network")
        parser = trt.OnnxParser(network, LOG)
        if not parser.parse(self._onnx):
            errors = "; ".join(parser.get_error(i).desc() for i in range(parser.num_errors))
            raise ModelError(f"TensorRT could not parse the model: {errors}")
        # Without a word, the parser expands the layer's function when it finds no plugin.
        kinds = [network.get_layer(index).type.name for index in range(network.num_layers)]
        if (found := kinds.count("PLUGIN_V3")) != plugin_layers:
            raise ModelError(f"the network has {found} plugin layers, not {plugin_layers}")

        profile = self._builder.create_optimization_profile()
        profile.set_shape(INPUT, *((*shape, 3) for shape in (smallest, usual, largest)))
        config = self._builder.create_builder_config()
        config.add_optimization_profile(profile)
        return bytes(require(self._builder.build_serialized_network(network, config), "build"))
