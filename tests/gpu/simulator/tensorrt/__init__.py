"""NVIDIA's lean package, with stand-ins for what it lacks or cannot do without a GPU."""

import enum

from tensorrt_lean import *  # noqa: F403
from tensorrt_lean import __version__  # noqa: F401

from .building import Builder, OnnxParser  # noqa: F401
from .running import Runtime  # noqa: F401
from .symbols import *  # noqa: F403

TensorFormat = enum.Enum("TensorFormat", ["LINEAR", "HWC8", "HWC"])
NetworkDefinitionCreationFlag = enum.IntEnum("Flag", {"STRONGLY_TYPED": 1})
ITensor = type("ITensor", (), {})
