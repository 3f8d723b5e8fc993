"""The feature network, the fully connected bottleneck and the reconstruction network."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzyext.convolution import Conv2d
from fuzzyext.ops import random_uniform
from fuzzyext.threads import on_one_thread

CODE = 128  # values in the bottleneck's output z
HIDDEN = 512
PHOTO_WIDTHS = (32, 64, 128)
WHITENING_IMAGES = 1_000
DROPOUT_STREAM = 20
DECODED_VALUES = 3 * 32 * 32  # larger images are decoded at a fraction of their size


Layers = tuple[list[nn.Module], list[nn.Module], int]  # early, late, and the width of h


class Output(NamedTuple):
    maps: Tensor  # [B, channels, height, width], from the early layers
    h: Tensor  # [B, width]
    z: Tensor  # [B, CODE]


class Network(nn.Module):
    """Maps samples to features h and a code z, and decodes z.

    Parameters
    ----------
    kind : {"small", "photo", "residual", "paper", "features"}
        The last takes a backbone's features, and passes them on as h.
    shape : sequence of int
        Of one sample: [C, H, W], or [D] for features.
    """

    def __init__(self, kind: str, shape: Sequence[int]) -> None:
        super().__init__()
        self.kind, self.dropout = kind, 0.5 if kind == "paper" else 0.0
        early, late, width = ([], [], shape[0]) if kind == "features" else _FEATURES[kind](*shape)
        self.early, self.late = nn.Sequential(*early), nn.Sequential(*late)
        shrink = 2 if kind == "photo" else 1  # its convolutions are worth more than its head
        self.hidden = nn.Sequential(*_dense(width, HIDDEN // shrink))
        self.code = nn.Linear(HIDDEN // shrink, CODE // shrink)
        self.decoder = _paper_decoder(*shape) if kind == "paper" else _dense_decoder(shape, shrink)

    @classmethod
    def untrained(cls, kind: str, samples: Tensor, seed: int) -> "Network":
        """A network on the CPU whose weights follow from ``seed``, and any whitening from
        ``samples``."""
        with torch.device("meta"):  # where layers draw nothing from torch's global generator
            network = cls(kind, samples.shape[1:])
        network.to_empty(device="cpu").to(dtype=torch.float32, memory_format=torch.channels_last)  # type: ignore[call-overload]
        generator = torch.Generator().manual_seed(seed)
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                bound = layer.weight[0].numel() ** -0.5
                for parameter in layer.parameters():
                    nn.init.uniform_(parameter, -bound, bound, generator)
            elif isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.reset_parameters()
            elif isinstance(layer, _Whitening):
                layer.fit(samples[:: len(samples) // WHITENING_IMAGES + 1].cpu() / 255)
        return network

    @classmethod
    def trained(cls, kind: str, shape: Sequence[int], weights: dict[str, Tensor]) -> "Network":
        """A network with the given weights, for inference only."""
        with torch.device("meta"):  # so that a wrong shape is refused before it takes memory
            network = cls(kind, shape)
        for name, expected in network.state_dict().items():
            if weights[name].shape != expected.shape:
                raise ValueError(f"{name} should have shape {tuple(expected.shape)}")
        network.load_state_dict({name: x.clone() for name, x in weights.items()}, assign=True)
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        network.requires_grad_(False).eval()
        for layers in list(network.modules()):
            if isinstance(layers, nn.Sequential):
                _fold_batch_norms(layers)
        return network

    def forward(self, x: Tensor, seed: Tensor | None = None) -> Output:
        """``seed`` turns dropout on."""
        maps = self.early(x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x)
        h = self.late(maps)
        hidden = self.hidden(h)
        if self.dropout and seed is not None:
            kept = random_uniform(seed, DROPOUT_STREAM, hidden.shape) > self.dropout
            hidden = hidden * kept / (1 - self.dropout)
        return Output(maps, h, self.code(hidden))


class _Flatten(nn.Module):
    """Flattens in channels-last order, which copies nothing."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class _Average(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))


class _Whitening(nn.Module):
    """The leading principal components of 4 x 4 patches at stride 2, whitened, in both signs."""

    filters: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("filters", torch.empty(32, channels, 4, 4))

    def fit(self, images: Tensor) -> None:
        patches = F.unfold(images - 0.5, 4, stride=4).mT.flatten(0, 1)
        variances, axes = on_one_thread(torch.linalg.eigh, patches.T @ patches / len(patches))
        filters = (axes / (variances + 5e-4).sqrt()).T[-16:]
        self.filters.copy_(torch.cat([filters, -filters]).view(self.filters.shape))

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x - 0.5, self.filters, stride=2, padding=1).relu_()


class _Added(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class _Residual(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*_conv(before, after, stride), *_conv(after, after)[:2])
        self.skip = nn.Sequential(*_conv(before, after, stride, 1)[:2] if stride > 1 else [])

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.skip(x), inplace=True)


def _conv(before: int, after: int, stride: int = 1, kernel: int = 3) -> list[nn.Module]:
    convolution = Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]


def _dense(before: int, after: int) -> list[nn.Module]:
    return [nn.Linear(before, after, bias=False), nn.BatchNorm1d(after), nn.ReLU(inplace=True)]


def _fold_batch_norms(layers: nn.Sequential) -> None:
    for at, (layer, following) in enumerate(itertools.pairwise(list(layers))):
        if isinstance(layer, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
            layers[at], layers[at + 1] = nn.utils.fuse_conv_bn_eval(layer, following), nn.Identity()


def _shrunk(height: int, width: int, factor: int) -> tuple[int, int]:
    return math.ceil(height / factor), math.ceil(width / factor)


def _is_large(height: int, width: int) -> bool:
    return height * width > 40 * 40


def _small(channels: int, height: int, width: int) -> Layers:
    stride, kernel = (4, 7) if _is_large(height, width) else (2, 5)
    cells = math.prod(_shrunk(height, width, 4 * stride))
    early = [*_conv(channels, 32, stride, kernel), *_conv(32, 64, 2)]
    return early, [*_conv(64, 128, 2), _Flatten(), *_dense(128 * cells, 256)], 256


def _photo(channels: int, height: int, width: int) -> Layers:
    early, late = (
        [*_conv(before, after, 2), _Added(*_conv(after, after))]
        for before, after in itertools.pairwise(PHOTO_WIDTHS)
    )
    return [_Whitening(channels), *early], [*late, _Average()], PHOTO_WIDTHS[-1]


def _residual(channels: int, height: int, width: int) -> Layers:
    stem = _conv(channels, 64, *((2, 5) if _is_large(height, width) else (1, 3)))
    blocks = [_Residual(n, 2 * n, 2) for n in (64, 128, 256)]
    return [*stem, _Residual(64, 64, 1)], [*blocks, _Average()], 512


def _paper(channels: int, height: int, width: int) -> Layers:
    second, third, fourth = (
        [nn.MaxPool2d(2, ceil_mode=True), *_conv(n, 2 * n)] for n in (64, 128, 256)
    )
    return [*_conv(channels, 64), *second], [*third, *fourth, _Average()], 512


_FEATURES = {"small": _small, "photo": _photo, "residual": _residual, "paper": _paper}


def _dense_decoder(shape: Sequence[int], shrink: int) -> nn.Module:
    shape = tuple(shape)
    if len(shape) == 3:
        factor = math.ceil(shrink * math.sqrt(math.prod(shape) / DECODED_VALUES))
        shape = (shape[0], *_shrunk(*shape[1:], factor))
    layers = [
        nn.Linear(CODE // shrink, 256),
        nn.ReLU(inplace=True),
        nn.Linear(256, math.prod(shape)),
    ]
    return nn.Sequential(*layers, nn.Unflatten(1, shape))


def _paper_decoder(channels: int, height: int, width: int) -> nn.Module:
    start = (256, *_shrunk(height, width, 8))
    layers = [*_dense(CODE, math.prod(start)), nn.Unflatten(1, start)]
    for before in (256, 128):
        layers += [nn.Upsample(scale_factor=2), *_conv(before, before // 2)]
    return nn.Sequential(*layers, nn.Upsample(scale_factor=2), Conv2d(64, channels, 3, padding=1))
