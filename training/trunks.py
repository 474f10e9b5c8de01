"""ImageNet trunks from timm, cut off after the deepest features that a network reads."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from timm.models.hrnet import HighResolutionNet
from torch import Tensor, nn

from densecount.errors import ModelError


class _TruncatedHRNet(nn.Module):
    """HRNet up to its third stage. timm's own feature extractor always runs the fourth."""

    def __init__(self, whole: Any, levels: Sequence[int]) -> None:
        super().__init__()
        self.pretrained_cfg = whole.pretrained_cfg
        self.stem = nn.Sequential(
            whole.conv1, whole.bn1, whole.act1, whole.conv2, whole.bn2, whole.act2
        )
        self.layer1 = whole.layer1
        self.transition1, self.stage2 = whole.transition1, whole.stage2
        self.transition2, self.stage3 = whole.transition2[-1], whole.stage3
        self._levels = levels

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.layer1(self.stem(x))
        branches = self.stage2([branch(x) for branch in self.transition1])
        branches = self.stage3([*branches, self.transition2(branches[-1])])  # strides 4, 8, 16
        return [branches[level] for level in self._levels]


def _create(name: str, pretrained: bool, levels: Sequence[int] | None = None) -> Any:
    """A model that returns the feature maps numbered in `levels`; by default all that it has."""
    if name.startswith("hrnet"):
        whole = timm.create_model(name, pretrained)
        assert isinstance(whole, HighResolutionNet)
        return _TruncatedHRNet(whole, levels or range(3))
    options: dict[str, Any] = {} if levels is None else {"out_indices": levels}
    return timm.create_model(name, pretrained, features_only=True, **options)


def create_trunk(
    name: str, strides: Sequence[int], *, padded: bool, pretrained: bool
) -> tuple[Any, list[int]]:
    """A trunk that returns one feature map for each stride, and the maps' channel counts.

    Unless its input is `padded` to whole multiples of the strides, it must round odd sizes up.
    """
    if not timm.is_model(name):
        raise ModelError(f"timm has no trunk named {name!r}")
    side = 96 if padded else 72
    try:
        with torch.device("meta"):
            maps = _create(name, pretrained=False).eval()(torch.empty(1, 3, side, side))
    except (RuntimeError, AssertionError) as error:
        raise ModelError(f"cannot use the trunk {name!r}: {error}") from error
    sides = [features.shape[-1] for features in maps]
    wanted = [-(-side // stride) for stride in strides]
    if not set(wanted) <= set(sides):
        rounding = "" if padded else " that round odd sizes up, as ResNets and MobileNets have"
        raise ModelError(
            f"the trunk {name!r} lacks features at strides {', '.join(map(str, strides))}{rounding}"
        )
    levels = [sides.index(size) for size in wanted]
    try:
        return _create(name, pretrained, levels), [maps[level].shape[1] for level in levels]
    except Exception as error:  # the hub client's errors share no base class
        raise ModelError(f"cannot download the pretrained trunk {name!r}: {error}") from error
