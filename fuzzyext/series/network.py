"""The dilated convolutional network."""

from typing import Annotated, NamedTuple

import torch
from torch import Generator, Tensor, nn

from fuzzyext.backend import repeatable_convolutions
from fuzzyext.ops import crop_and_pool, dilated_blocks, dilated_peaks
from fuzzyext.series.data import Batch

WIDTH = 64
TAPS = 3


class Weights(NamedTuple):
    input: Annotated[Tensor, "c 64"]  # a row for each channel, then the bias
    weight: Annotated[Tensor, "l 3 64 64"]
    bias: Annotated[Tensor, "l 64"]
    skip: Annotated[Tensor, "64 64"] | None = None  # the paper's last 1x1 convolution


def initial_weights(n_channels: int, blocks: int, skip: bool, seed: int) -> nn.ParameterDict:
    """Weights uniform within 1 / sqrt(inputs)."""
    generator = Generator().manual_seed(seed)

    def uniform(inputs: int, *shape: int) -> nn.Parameter:
        return nn.Parameter((2 * torch.rand(shape, generator=generator) - 1) * inputs**-0.5)

    weights = {
        "input": uniform(n_channels, n_channels + 1, WIDTH),
        "weight": uniform(TAPS * WIDTH, 2 * blocks, TAPS, WIDTH, WIDTH),
        "bias": uniform(TAPS * WIDTH, 2 * blocks, WIDTH),
    }
    return nn.ParameterDict(weights | ({"skip": uniform(WIDTH, WIDTH, WIDTH)} if skip else {}))


def encode(weights: Weights, x: Tensor, lengths: Tensor, fast: bool = True) -> Tensor:
    """From [S, T, C + 1], whose last channel multiplies the bias, to [S, T, 64]."""
    h = x @ weights.input
    weight, bias = weights.weight, weights.bias
    if weights.skip is None:
        return dilated_blocks(h, weight, bias, lengths, fast=fast)[0]
    h, _ = dilated_blocks(h, weight[:-2], bias[:-2], lengths, fast=fast)
    last = len(weight) // 2 - 1
    output, _ = dilated_blocks(h, weight[-2:], bias[-2:], lengths, first_block=last, fast=fast)
    return output - h + h @ weights.skip


def peaks(weights: Weights, batch: Batch, fast: bool) -> Tensor:
    """The maximum over time of every block, [S, blocks, 64]; with a ``skip``, of the last alone."""
    with repeatable_convolutions(batch.values.device):  # for the twins
        if weights.skip is None:
            return dilated_peaks(batch.values, *weights[:3], batch.lengths, fast=fast)
        x = nn.functional.pad(batch.values.mT, (0, 1), value=1)
        output = encode(weights, x, batch.lengths, fast)
    return crop_and_pool(output, batch.lengths[:0], batch.lengths, 0)[1][:, None]
