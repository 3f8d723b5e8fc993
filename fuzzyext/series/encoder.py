"""The dilated convolutional encoder."""

import torch
from torch import Generator, Tensor, nn

from fuzzyext.ops import dilated_blocks

WIDTH = 64
TAPS = 3


def initial_weights(n_channels: int, blocks: int, skip: bool, seed: int) -> nn.ParameterDict:
    """Weights uniform within 1 / sqrt(inputs). ``skip`` adds the paper's last 1x1 convolution."""
    generator = Generator().manual_seed(seed)

    def uniform(inputs: int, *shape: int) -> nn.Parameter:
        return nn.Parameter((2 * torch.rand(shape, generator=generator) - 1) * inputs**-0.5)

    weights = {
        "input": uniform(n_channels, n_channels + 1, WIDTH),  # the last row is the bias
        "weight": uniform(TAPS * WIDTH, 2 * blocks, TAPS, WIDTH, WIDTH),
        "bias": uniform(TAPS * WIDTH, 2 * blocks, WIDTH),
    }
    return nn.ParameterDict(weights | ({"skip": uniform(WIDTH, WIDTH, WIDTH)} if skip else {}))


def encode(
    weights: dict[str, Tensor] | nn.ParameterDict,
    x: Tensor,
    lengths: Tensor,
    *,
    keep: Tensor | None = None,
    fast: bool = False,
) -> tuple[Tensor, Tensor]:
    """Encode ``x`` [S, T, C]. Steps not in ``keep`` [S, T] are zeroed after the input layer.

    Returns the output [S, T, 64] and the maximum over time of every block [S, blocks, 64].
    """
    x = nn.functional.pad(x, (0, 1), value=1)
    h = (x if keep is None else x * keep[..., None]) @ weights["input"]
    weight, bias = weights["weight"], weights["bias"]
    if "skip" not in weights:
        return dilated_blocks(h, weight, bias, lengths, fast=fast)
    h, peaks = dilated_blocks(h, weight[:-2], bias[:-2], lengths, fast=fast)
    last = peaks.shape[1]
    output, _ = dilated_blocks(h, weight[-2:], bias[-2:], lengths, first_block=last, fast=fast)
    output = output - h + h @ weights["skip"]
    return output, torch.cat([peaks, pool(output.detach(), lengths)[:, None]], 1)


def pool(output: Tensor, lengths: Tensor) -> Tensor:
    """The maximum [S, 64] over each series' own steps, with a gradient."""
    past_end = torch.arange(output.shape[1], device=output.device) >= lengths[:, None]
    return output.masked_fill(past_end[..., None], -torch.inf).amax(1)
