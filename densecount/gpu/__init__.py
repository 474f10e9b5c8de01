"""Running on an NVIDIA GPU. See docs/gpu.md."""
