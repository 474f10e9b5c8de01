"""The counting network: a timm trunk cut at stride 16, and an adaptive-dilation head."""

from typing import Any

import timm
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional as F

from densecount.errors import ModelError
from training.adaptive import AdaptiveDilatedConv2d

STRIDE = 8  # pixels per density cell


class Architecture(BaseModel):
    """All that is needed to rebuild a network; stored in its checkpoints."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # A plain timm name: with an "hf-hub:" prefix, opening a checkpoint would start a download.
    trunk: str = Field("resnet18.a1_in1k", pattern=r"^[\w.]+$")
    width: int = Field(64, ge=8, le=1024)
    adaptive_layers: int = Field(2, ge=1, le=16)


def _conv_norm(in_channels: int, out_channels: int, size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, size, padding=size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def _create_trunk(name: str, pretrained: bool) -> Any:
    """A timm model that returns its features at strides 8 and 16, and has no deeper layers."""
    if not timm.is_model(name):
        raise ModelError(f"timm has no trunk named {name!r}")
    try:
        with torch.device("meta"):
            probe: Any = timm.create_model(name, features_only=True).eval()
            sides = [features.shape[-1] for features in probe(torch.empty(1, 3, 72, 72))]
    except (RuntimeError, AssertionError) as error:
        raise ModelError(f"cannot use the trunk {name!r}: {error}") from error
    if 9 not in sides or 5 not in sides:
        raise ModelError(
            f"the trunk {name!r} lacks features at strides 8 and 16 that round odd sizes up, "
            "as ResNets and MobileNets have"
        )
    levels = [sides.index(9), sides.index(5)]
    try:
        return timm.create_model(name, pretrained, features_only=True, out_indices=levels)
    except Exception as error:  # the hub client's errors share no base class
        raise ModelError(f"cannot download the pretrained trunk {name!r}: {error}") from error


class CountingNetwork(nn.Module):
    """RGB uint8 pixels [N, H, W, 3] to objects per cell [N, ceil(H / 8), ceil(W / 8)]."""

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture, *, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.trunk = _create_trunk(architecture.trunk, pretrained)
        # One whole number for all channels, so that uint8 pixels are exact as INT8 inputs.
        for name in ("mean", "std"):
            values = 255 * torch.tensor(self.trunk.pretrained_cfg[name])
            self.register_buffer(name, values.mean().round())

        width = architecture.width
        fine, coarse = self.trunk.feature_info.channels()
        self.fine = _conv_norm(fine, width, 1)
        self.coarse = _conv_norm(coarse, width, 1)
        self.context = nn.ModuleList(
            nn.Sequential(AdaptiveDilatedConv2d(width, width), nn.BatchNorm2d(width), nn.ReLU())
            for _ in range(architecture.adaptive_layers)
        )
        self.fuse = _conv_norm(width, width // 2, 3)
        self.output = nn.Conv2d(width // 2, 1, 1)
        self.output.bias = nn.Parameter(torch.tensor([-4.0]))  # most cells hold nobody

    def forward(self, pixels: Tensor) -> Tensor:
        x = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        fine, coarse = self.trunk(x.to(next(self.trunk.parameters()).dtype))
        fine, coarse = self.fine(fine.float()), self.coarse(coarse.float())
        for layer in self.context:
            coarse = coarse + layer(coarse)
        coarse = F.interpolate(coarse, scale_factor=2, mode="bilinear")
        coarse = coarse[:, :, : fine.shape[2], : fine.shape[3]]  # an odd side is one cell over
        return F.softplus(self.output(self.fuse(fine + coarse)).float())[:, 0]
