"""A network pretrained on photographs, too slow for slides, whose answers the small one learns."""

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from napari_radhical.errors import RadhicalError
from napari_radhical.networks.point_network import TASKS, Head, Points, darkness, interpolated

PRETRAINED = "timm/convnext_pico.d1_in1k"
_WIDTHS, _DEPTHS = (64, 128, 256), (2, 2, 6)  # its first three stages
_STEM_PX = 4
_SKIPPED = 0.1


class _ChannelNorm(nn.LayerNorm):
    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _Block(nn.Module):
    """ConvNeXt's (Liu et al., CVPR 2022), under the names that the pretrained weights have."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)}
        )
        self.gamma = nn.Parameter(torch.full((width,), 1e-6))

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.norm(self.conv_dw(x).permute(0, 2, 3, 1))
        change: Tensor = self.mlp["fc2"](gelu(self.mlp["fc1"](mixed))) * self.gamma
        if self.training:  # Stochastic depth: the marked fields are few, and soon learnt by heart.
            change = change * (torch.rand_like(change[:, :1, :1, :1]) > _SKIPPED) / (1 - _SKIPPED)
        return x + change.permute(0, 3, 1, 2)


class _Stage(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        halving = [_ChannelNorm(inputs), nn.Conv2d(inputs, width, 2, 2)] if inputs != width else []
        self.downsample = nn.Sequential(*halving)
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        deeper: Tensor = self.blocks(self.downsample(x))
        return deeper


class Teacher(nn.Module):
    mpp = 0.5

    def __init__(self) -> None:
        super().__init__()
        first = _WIDTHS[0]
        self.stem = nn.Sequential(nn.Conv2d(3, first, _STEM_PX, _STEM_PX), _ChannelNorm(first))
        self.stages = nn.ModuleList(map(_Stage, (first, *_WIDTHS), _WIDTHS, _DEPTHS))
        self.norms = nn.ModuleList(map(nn.LayerNorm, _WIDTHS))
        self.head = Head(sum(_WIDTHS), TASKS["types"])

    @classmethod
    def pretrained(cls) -> "Teacher":
        """With its trunk downloaded from Hugging Face, and a head that knows nothing yet."""
        try:
            from huggingface_hub import hf_hub_download
        except ImportError as error:
            raise RadhicalError(
                "A teacher starts from downloaded weights. Install napari-radhical[teacher]."
            ) from error
        teacher = cls()
        given = safetensors.torch.load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        for key, weight in teacher.state_dict().items():
            if key.startswith(("stem.", "stages.")):
                weight.copy_(given[key].view_as(weight))
        return teacher

    def forward(self, rgb: Tensor, nuclei: Points) -> Tensor:
        # Light on dark would be unlike the photographs, so the sign is turned back.
        x = self.stem((2 - 5 * darkness(rgb)).contiguous(memory_format=torch.channels_last))
        seen = []
        for scale, (stage, norm) in enumerate(zip(self.stages, self.norms, strict=True)):
            x, stride_um = stage(x), self.mpp * _STEM_PX * 2**scale
            row, column = (at / stride_um - 0.5 for at in nuclei[1:3])
            seen.append(norm(interpolated(x, nuclei.image, row, column)))
        features: Tensor = self.head(torch.cat(seen, 1), nuclei.shapes)
        return features
