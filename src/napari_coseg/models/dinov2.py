"""DINOv2 with registers (Oquab et al. 2023; Darcet et al. 2024), for inference only.

It reads timm's weights and gives timm's features. It is written out here so that one graph can be
derived from it for images of every shape.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models.sizes import PATCH

BLOCKS = (2, 5, 8, 11)
"""The blocks whose output is kept, counted from 0."""
_HEAD = 64
_TRAINED_GRID = 37
_REGISTERS = 4


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)}
        )
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)}
        )
        self.ls1, self.ls2 = (nn.ParameterDict({"gamma": torch.ones(width)}) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        """`x` stays in float32 whatever the weights are, so that rounding does not pile up."""
        precision = self.attn.get_parameter("qkv.weight").dtype
        heads = self.attn["qkv"](self.norm1(x).to(precision)).unflatten(2, (3, -1, _HEAD))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        seen = F.scaled_dot_product_attention(query, key, value)
        x = x.addcmul_(self.attn["proj"](seen.transpose(1, 2).flatten(2)), self.ls1["gamma"])
        hidden = F.gelu(self.mlp["fc1"](self.norm2(x).to(precision)))
        return x.addcmul_(self.mlp["fc2"](hidden), self.ls2["gamma"])


class Dinov2(nn.Module):
    """Maps normalised (B, 3, Y, X) images to (B, y, x, BLOCKS, width) features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.reg_token = nn.Parameter(torch.empty(1, _REGISTERS, width))
        self.pos_embed = nn.Parameter(torch.empty(1, _TRAINED_GRID**2, width))
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, PATCH, PATCH)})
        self.blocks = nn.ModuleList(_Block(width) for _ in range(BLOCKS[-1] + 1))
        self.norm = nn.LayerNorm(width, 1e-6)

    def compute_in(self, precision: torch.dtype) -> None:
        """Set the precision of the blocks' matrices."""
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                layer.to(precision)

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](images).movedim(1, 3)
        count, rows, columns, _ = patches.shape
        extra = torch.cat([self.cls_token, self.reg_token], 1).expand(count, -1, -1)
        x = torch.cat([extra, (patches.float() + self._places(rows, columns)).flatten(1, 2)], 1)
        kept = []
        for number, block in enumerate(self.blocks):
            x = block(x)
            if number in BLOCKS:
                kept.append(self.norm(x[:, 1 + _REGISTERS :]))
        return torch.stack(kept, 2).unflatten(1, (rows, columns))

    def _places(self, rows: int, columns: int) -> Tensor:
        """Return the (rows, columns, width) embeddings of the patches' positions."""
        trained = self.pos_embed.view(_TRAINED_GRID, -1)
        by_row = (_bicubic(rows, trained) @ trained).view(rows, _TRAINED_GRID, -1)
        return _bicubic(columns, trained) @ by_row


def _bicubic(length: int, like: Tensor) -> Tensor:
    """Return the matrix that resizes the trained grid's side, as Pillow's bicubic filter does."""
    new, old = (torch.arange(n, device=like.device) + 0.5 for n in (length, _TRAINED_GRID))
    step = _TRAINED_GRID / (new[-1] + 0.5)
    away = (old - step * new[:, None]).abs() / step.clamp(min=1)
    near, far = (1.5 * away - 2.5) * away**2 + 1, -0.5 * (away - 1) * (away - 2) ** 2
    weights = torch.where(away < 1, near, far * (away < 2))
    return weights / weights.sum(1, keepdim=True)
