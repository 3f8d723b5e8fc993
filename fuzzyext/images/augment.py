"""Random copies of a batch of images, made on its device from a seed."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzyext.ops import random_uniform
from fuzzyext.shades import LUMA

KNOTS = 4  # per side, of the smooth field that bends an image
GEOMETRY, BENDS, TONE, PATCH = 10, 11, 12, 13  # random streams


class Augmenter:
    """Maps float images [B, C, H, W] in [0, 1] to altered copies, each by its own draw.

    Photos are cropped, mirrored and recoloured. All others are
    taken for shapes: they are turned, sheared and bent a little, never mirrored, and get a patch
    of another image, so that one stroke more or less does not make a kind of its own.
    ``small`` copies are crops of photos at half the side, a quarter of the work each.
    """

    def __init__(
        self, photos: bool, height: int, width: int, device: torch.device, small: bool = False
    ) -> None:
        if small:
            height, width = small_size(height, width)
        self.photos, self.size = photos or small, (height, width)
        self.areas = (0.15, 0.6) if small else (0.2, 1.0)
        y, x = (torch.linspace(1 / n - 1, 1 - 1 / n, n) for n in (height, width))
        plane = torch.stack([*torch.meshgrid(x, y, indexing="xy"), torch.ones(height, width)])
        knots = torch.eye(KNOTS**2).view(1, -1, KNOTS, KNOTS)
        bumps = F.interpolate(knots, (height, width), mode="bicubic")[0]
        # A sampling grid is a weighted sum of these fields: x, y, 1 and one bump per knot.
        self.fields = torch.cat([plane, bumps]).flatten(1).to(device)
        self.grey = torch.tensor(LUMA).expand(3, 3).to(device)
        self.chroma = torch.eye(3, device=device) - self.grey
        cycle = torch.eye(3, device=device).roll(1, 0)
        self.quarter_turn = (cycle - cycle.T) / math.sqrt(3)  # of hue, about the grey axis

    def __call__(self, x: Tensor, seed: Tensor) -> Tensor:
        geometry, tone = (_signed(seed, stream, 6, len(x)) for stream in (GEOMETRY, TONE))
        if self.photos:
            x = self._warp(x, _crops(geometry, *self.areas))
            return self._recolor(x, tone) if x.shape[1] == 3 else _reshade(x, tone)
        bends = 0.1 * _signed(seed, BENDS, len(x), 2, KNOTS**2)
        x = _reshade(self._warp(x, torch.cat([_affine_maps(geometry), bends], 2)), tone)
        return self._patch(x, _signed(seed, PATCH, 2, len(x), 2, 1))

    def _patch(self, x: Tensor, draws: Tensor) -> Tensor:
        """Cover a rectangle of each image with that part of the one before it."""
        middle, reach = 0.5 * draws[0], 0.25 * (1 + 0.7 * draws[1])
        across, down = ((self.fields[:2] - middle).abs_() < reach).unbind(1)
        return torch.where((across & down).view(-1, 1, *x.shape[2:]), x.roll(1, 0), x)

    def _warp(self, x: Tensor, weights: Tensor) -> Tensor:
        grid = (weights @ self.fields[: weights.shape[2]]).unflatten(2, self.size)
        return F.grid_sample(
            x, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False
        )

    def _recolor(self, x: Tensor, draws: Tensor) -> Tensor:
        brightness, contrast, saturation, hue, greying, _ = draws[:, :, None, None]
        saturation = (1 + 0.4 * saturation) * (greying < 0.6)
        turn = (0.6 * hue).cos() * self.chroma + (0.6 * hue).sin() * self.quarter_turn
        x = (((1 + 0.4 * brightness) * (self.grey + saturation * turn)) @ x.flatten(2)).view(
            x.shape
        )
        mean = x.mean((1, 2, 3), keepdim=True)
        return torch.lerp(mean, x, 1 + 0.4 * contrast[..., None]).clamp_(0, 1)


def _signed(seed: Tensor, stream: int, *shape: int) -> Tensor:
    return 2 * random_uniform(seed, stream, shape) - 1


def _affine_maps(draws: Tensor) -> Tensor:
    """Matrices [B, 2, 3] from draws [6, B] in (-1, 1)."""
    angle, shear, zoom, stretch, right, down = draws
    zoom, stretch = 0.965 + 0.175 * zoom, (0.1 * stretch).exp()
    cos, sin = zoom * (0.2 * angle).cos(), zoom * (0.2 * angle).sin()
    entries = [cos * stretch, 0.2 * shear - sin, 0.14 * right, sin, cos / stretch, 0.14 * down]
    return torch.stack(entries, 1).view(-1, 2, 3)


def small_size(height: int, width: int) -> tuple[int, int]:
    """That of a small crop: half of each side."""
    return max(-(-height // 2), 4), max(-(-width // 2), 4)


def _crops(draws: Tensor, least: float, most: float) -> Tensor:
    """Matrices [B, 2, 3] that pick a share of the area, mirrored half of the time."""
    area, stretch, mirror, right, down, _ = draws
    side, stretch = (least + (most - least) * (area + 1) / 2).sqrt(), (0.15 * stretch).exp()
    width, height = (side * stretch).clamp(max=1), (side / stretch).clamp(max=1)
    zero = torch.zeros_like(side)
    entries = [width.copysign(mirror), zero, (1 - width) * right, zero, height, (1 - height) * down]
    return torch.stack(entries, 1).view(-1, 2, 3)


def _reshade(x: Tensor, draws: Tensor) -> Tensor:
    gamma, brightness = draws[:2, :, None, None, None]
    return x.add_(1e-4).log_().mul_((0.7 * gamma).exp()).exp_().mul_(1 + 0.4 * brightness)
