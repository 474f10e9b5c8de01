"""A builder whose plan is the ONNX file itself. SIMULATED_FAULT makes it misbehave."""

import os
import pickle
import signal
from types import SimpleNamespace

import onnx
import tensorrt_lean

FAULT = os.environ.get("SIMULATED_FAULT")


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, content):
        kinds = [
            "PLUGIN_V3" if _finds_plugin(node) else "OTHER"
            for node in onnx.load_model_from_string(content).graph.node
        ]
        layers = [SimpleNamespace(type=SimpleNamespace(name=kind)) for kind in kinds]
        vars(self._network).update(num_layers=len(layers), get_layer=layers.__getitem__)
        vars(self._network).update(onnx=content, plugin="PLUGIN_V3" in kinds)
        return True


def _finds_plugin(node):
    """As the real parser does: by the node's type and its plugin_namespace attribute."""
    namespaces = [field.s.decode() for field in node.attribute if field.name == "plugin_namespace"]
    return FAULT != "plugin is passed over" and any(
        (creator.name, [creator.plugin_namespace]) == (node.op_type, namespaces)
        for creator in tensorrt_lean.get_plugin_registry().all_creators
    )


class _Profile:
    def set_shape(self, name, smallest, usual, largest):
        self.bounds = smallest, largest


class _Config:
    def add_optimization_profile(self, profile):
        self.bounds = profile.bounds


class Builder:
    create_optimization_profile, create_builder_config = _Profile, _Config

    def __init__(self, logger):
        self._logger = logger

    def create_network(self, flags):
        return SimpleNamespace()

    def build_serialized_network(self, network, config):
        if FAULT == "out of memory":
            return self._logger.log(tensorrt_lean.ILogger.ERROR, "out of memory")
        if FAULT == "plugin crashes" and network.plugin:
            os.kill(os.getpid(), signal.SIGKILL)
        assert not network.plugin or config.bounds[0] == config.bounds[1], "shapes would change"
        scale = 1.02 if FAULT == "plugin miscounts" and network.plugin else 1
        return pickle.dumps((network.onnx, config.bounds, scale))
