"""Fills the gaps of series [n, C, T], in which NaN marks both gaps and padding."""

import torch
from torch import Tensor

PASSES = 6
LEAST_OVERLAP = 0.2  # of the known steps, that a lag must pair with known steps
LEAST_SIMILARITY = 0.2
SMOOTHING = 9  # steps, over which the offset between a series and its shifted copy is averaged


def bridged(x: Tensor) -> Tensor:
    """Cross each gap with a straight line, and hold the first and last values."""
    steps, known = x.shape[-1], ~x.isnan()
    t = torch.arange(steps, device=x.device)
    before = torch.where(known, t, 0).cummax(-1).values
    after = torch.where(known, t, steps - 1).flip(-1).cummin(-1).values.flip(-1)
    left, right = x.gather(-1, before), x.gather(-1, after)
    left, right = torch.where(left.isnan(), right, left), torch.where(right.isnan(), left, right)
    return left + (right - left) * (t - before) / (after - before).clamp(min=1)


def borrowed(x: Tensor, real: Tensor) -> Tensor:
    """Fill gaps with the series' own values from the lag at which it best matches itself.

    Features are statistics over time. A straight line would show in them as a stretch without
    detail, whereas a copy leaves them as the known steps have them. ``real`` marks the steps
    within each series; what no lag reaches stays NaN.
    """
    shape = x.shape
    x, real = x.flatten(0, 1).clone(), real.expand(shape).flatten(0, 1)
    rows = torch.arange(len(x))
    for _ in range(PASSES):
        known = ~x[rows].isnan()
        rows = rows[(real[rows] & ~known).any(1) & (known.sum(1) > 2)]
        if not len(rows):
            break
        own, inside = x[rows], real[rows]
        sources = torch.arange(shape[2]) + _best_lags(own, inside)
        donor = own.gather(1, sources.clamp(0, shape[2] - 1))
        donor[(sources < 0) | (sources >= shape[2])] = torch.nan
        padded = torch.nn.functional.pad(own - donor, [SMOOTHING // 2] * 2, value=torch.nan)
        offset = bridged(padded.unfold(1, SMOOTHING, 1).nanmean(2))
        x[rows] = torch.where(own.isnan() & inside, donor + offset, own)
    return x.view(shape)


def _best_lags(x: Tensor, real: Tensor) -> Tensor:
    """For each row, the lag [n, 1] with the most steps filled, weighted by its similarity."""
    size, known = 2 * x.shape[1], ~x.isnan()
    z = (x - x.nanmean(1, keepdim=True)).nan_to_num_(0)
    z /= z.abs().amax(1, keepdim=True).clamp(min=1e-300)
    values, squares, knowns, gaps = torch.fft.rfft(
        torch.stack([z, z.square(), known.to(z), (real & ~known).to(z)]), size
    )

    def sums(first: Tensor, second: Tensor) -> Tensor:
        """Of first[t] * second[t + lag], for every lag."""
        return torch.fft.irfft(first.conj() * second, size)

    pairs, filled = sums(knowns, knowns).round_(), sums(gaps, knowns).round_()
    energy = sums(squares, knowns) + sums(knowns, squares)
    similarity = (2 * sums(values, values) + 1e-6) / (energy + 1e-6)
    merit = filled * similarity.clamp_(min=LEAST_SIMILARITY).square_()
    merit *= pairs >= (LEAST_OVERLAP * known.sum(1, keepdim=True)).clamp(min=2)
    lags = torch.fft.fftfreq(size, 1 / size).round().long()
    # Ties go to the nearest lag, and then to the past, whatever the rounding.
    return lags[(merit - 1e-6 * (lags + 0.25).abs()).argmax(1, keepdim=True)]
