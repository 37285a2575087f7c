"""The multi-scale fusion idea on frozen DINOv2 features: layers, dilations, and other images.

Where fusion-vgg averages the images' features, this takes only how well each patch matches the
other images, so what it learns holds for objects that it has never seen.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_coseg.models.blocks import decoder, off_centre, with_saliency
from napari_coseg.models.commonness import CUES
from napari_coseg.models.dinov2 import BLOCKS
from napari_coseg.models.saliency_head import Evidence
from napari_coseg.models.sizes import EMBEDDING

WIDTH = 128
DILATIONS = (1, 2, 4, 8)
_TAP, _NARROW, _SCALE = 48, 48, 24


class _Fusion(nn.Module):
    """Fuses within an image: neighbours at each dilation, like patches, and the whole."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.Sequential(
            nn.GroupNorm(1, WIDTH), nn.Conv2d(WIDTH, 2 * _NARROW, 1), nn.GELU()
        )
        self.scales = nn.ModuleList(nn.Conv2d(_NARROW, _SCALE, 3, 1, d, d) for d in DILATIONS)
        self.whole = nn.Linear(2 * _NARROW, WIDTH)
        self.fuse = nn.Conv2d(len(DILATIONS) * _SCALE + 2 * _NARROW, WIDTH, 1)
        self.out = nn.Conv2d(WIDTH, WIDTH, 1)

    def forward(self, x: Tensor, affinity: Tensor) -> Tensor:
        near, own = (
            part.contiguous(memory_format=torch.channels_last)
            for part in self.narrow(x).chunk(2, 1)
        )
        patches = own.movedim(1, 3).flatten(1, 2)
        alike = (affinity @ patches).unflatten(1, x.shape[2:]).movedim(3, 1)
        fused = self.fuse(torch.cat([*(scale(near) for scale in self.scales), own, alike], 1))
        whole = self.whole(torch.cat([patches.mean(1), patches.amax(1)], 1))
        return x + self.out(F.gelu(fused + whole[..., None, None]))


class FusionDino(nn.Module):
    """A `Head`. Its hidden state is WIDTH channels, then each patch's affinity to every other."""

    across: Tensor

    def __init__(self, across: bool = True) -> None:
        """Without `across` it ignores the other images, which shows what they are worth."""
        super().__init__()
        layers = len(BLOCKS)
        self.register_buffer("across", torch.tensor(float(across)))
        self.blinding = 0.0
        """The share of training images of which the second step gets only saliency and cues."""
        self.taps = nn.Sequential(
            nn.Dropout2d(0.4),
            nn.Conv2d(EMBEDDING * layers, _TAP * layers, 1, groups=layers),
            nn.GELU(),
            nn.Conv2d(_TAP * layers, WIDTH, 1),
        )
        self.place = nn.Conv2d(2, WIDTH, 1)
        self.intra = nn.ModuleList(_Fusion() for _ in range(2))
        self.salient = nn.Conv2d(WIDTH, 1, 1)
        self.cues = nn.Sequential(nn.Conv2d(CUES + 1, 64, 1), nn.GELU(), nn.Conv2d(64, WIDTH, 1))
        self.inter = nn.ModuleList(_Fusion() for _ in range(3))
        self.common = decoder(WIDTH, blocks=0, outputs=1)

    def alone(self, features: Tensor) -> tuple[Tensor, Tensor]:
        meaning = F.normalize(features[:, :, :, -1].flatten(1, 2), dim=-1)
        affinity = (12 * meaning @ meaning.mT).softmax(-1)
        x = self.taps(features.flatten(3).movedim(3, 1))
        x = x + self.place(off_centre(x))
        for fusion in self.intra:
            x = fusion(x, affinity)
        as_maps = affinity.unflatten(1, x.shape[2:]).movedim(3, 1)
        return torch.cat([x, as_maps.to(x.dtype)], 1), self.salient(x)

    def in_group(
        self, hidden: Tensor, saliency: Tensor, evidence: Evidence
    ) -> tuple[Tensor, Tensor]:
        """It knows nothing of change, and takes no image for a stranger."""
        affinity = hidden[:, WIDTH:].detach().movedim(1, 3).flatten(1, 2).contiguous()
        x, cues = hidden[:, :WIDTH], self.across * evidence.cues
        if self.training and self.blinding:
            blind = (torch.rand(len(x), device=x.device) < self.blinding) & cues.flatten(1).any(1)
            x = x * ~blind[:, None, None, None]
        x = x + self.cues(with_saliency(cues, saliency, hidden))
        for fusion in self.inter:
            x = fusion(x, affinity)
        return self.common(x), torch.full_like(saliency[:, 0], -torch.inf)
