"""NVIDIA's own Python layer for plugins."""

from tensorrt_lean.plugin import *  # noqa: F403
