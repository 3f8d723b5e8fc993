"""Any cloud can be cut into K parts. The parts are groups if the data thins out between them.

Each two neighbouring clusters are projected on the line between their centres. The points in a
stretch halfway along are counted against those around the sparser centre. A skewed cloud has no
such valley, though its tail has a good silhouette. Cutting any cloud of many dimensions leaves
shallow ones, so the count is compared with that of a normal cloud with the same variances.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import bdtr
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from fuzzyext.fcm.starts import kmeans
from fuzzyext.ops import fcm_distances, fcm_step
from fuzzyext.validity.axes import principal_axes
from fuzzyext.validity.copies import unrounded

SAMPLE = 1_000
PER_CLUSTER = 8  # the sample grows to hold this many
# Half the width of the stretch at a centre and of that halfway, in distances between the centres.
# Each of four pairs is tried: the first suits groups that touch, the last small, distant ones.
PEAK, VALLEY = np.array([1 / 6, 1 / 4, 1 / 6, 1 / 12]), np.array([1 / 6, 1 / 4, 1 / 4, 3 / 10])
LEVEL = 0.01
MARGIN = 0.8  # a valley must be significantly below this share of the normal cloud's
MOST_CLOUDS = 6
DEEPEST_BY_CHANCE = 0.2  # no normal cloud's is as deep, so deeper ones need no comparison
CLOUD_POINTS, CLOUD_AXES, CLOUD_STEPS = 1_000, 64, 20
REPEATABLE, REPEAT_SEED = 0.15, 2**31  # the seed is none that a fit draws
SURE, SURE_SHARE = 0.9, 0.01
SOFTEST_M = 9.0
FEWEST_JUDGED = 10


class Valleys(NamedTuple):
    """The density between neighbouring clusters, as a share of that at their centres."""

    density: float
    by_chance: float  # the same for slices of a normal cloud
    p_value: float  # of valleys this deep, if the data had no groups

    @property
    def are_deep(self) -> bool:
        return self.p_value < LEVEL


def sample_size(n_clusters: int) -> int:
    return max(SAMPLE, PER_CLUSTER * n_clusters)


def valleys(points: Tensor, labels: Tensor) -> Valleys:
    """Compare a partition of ``points`` [n, D], on the CPU, with slices of a normal cloud."""
    return _compared(points, labels, _counts(points, labels))


def has_groups(points: Tensor, labels: Tensor) -> bool:
    """Whether the valleys are deep. Where they are not the deepest, k-means must also find
    something like these labels: among many dimensions, a long search finds valleys in noise."""
    counts = _counts(points, labels)
    if _p_value(counts, np.ones(len(PEAK))) >= LEVEL:
        return False
    if _p_value(counts, np.full(len(PEAK), DEEPEST_BY_CHANCE)) < LEVEL:
        return True
    again = kmeans(points, len(counts) + 1, REPEAT_SEED, 1)[1]
    is_repeatable = adjusted_rand_score(labels.numpy(), again.numpy()) > REPEATABLE
    return is_repeatable and _compared(points, labels, counts).are_deep


def honest_m(points: Tensor, memberships: Callable[[Tensor, float], Tensor], m: float) -> float:
    """``m`` if the points fall into groups. Otherwise one so soft that next to none is sure.

    ``memberships(points, m)`` gives their memberships. Too few points to judge keep ``m``, and so
    does one cluster beside a few outliers.
    """
    u = memberships(points, m)

    def too_sure() -> bool:
        return float((u.amax(1) > SURE).float().mean()) > SURE_SHARE

    labels = u.argmax(1)
    if len(points) < FEWEST_JUDGED or int((labels.bincount() > 1).sum()) < 2:
        return m
    if too_sure() and not has_groups(unrounded(points, u.shape[1]), labels):
        while too_sure() and m < SOFTEST_M:
            m = min(1 + (m - 1) * 2**0.125, SOFTEST_M)
            u = memberships(points, m)
    return m


def _compared(points: Tensor, labels: Tensor, counts: np.ndarray) -> Valleys:
    if not len(counts):
        return Valleys(1.0, 1.0, 1.0)
    centered = points[labels.bincount()[labels] > 1].double()
    lengths = centered.norm(dim=1)
    centered -= centered.mean(0)
    centered = (centered / centered.abs().max()).float()
    spreads = (centered @ principal_axes(centered, CLOUD_AXES)).std(0)
    shape = (min(math.ceil(CLOUD_POINTS / len(centered)), MOST_CLOUDS), len(centered), len(spreads))
    clouds = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * spreads
    if (lengths - lengths.median()).abs().median() < 0.02 * lengths.median():
        # Points of one length lie on a sphere, which is hollow whether or not it holds groups.
        rest = (centered.var(0).sum() - spreads.square().sum()).clamp(min=0)
        clouds /= (clouds.square().sum(2, keepdim=True) + rest).sqrt()
    centers = clouds[:, : len(counts) + 1]
    for _ in range(CLOUD_STEPS):
        centers, _ = fcm_step(clouds, centers, 1.0)
    slices = fcm_distances(clouds, centers).argmin(2)
    by_chance = _density(np.concatenate(list(map(_counts, clouds, slices))))
    expected = np.clip(MARGIN * by_chance, DEEPEST_BY_CHANCE, 1)
    return Valleys(float(_density(counts)[0]), float(by_chance[0]), _p_value(counts, expected))


def _counts(points: Tensor, labels: Tensor) -> np.ndarray:
    """For each edge of the centres' minimum spanning tree and each pair of widths, the points at
    the sparser centre and those halfway: [edges, widths, 2]. Lone points are left out."""
    x, sizes = points.double().numpy(), labels.bincount().numpy()
    groups = np.split(x[labels.argsort(stable=True).numpy()], sizes.cumsum()[:-1])
    groups = [group for group in groups if len(group) > 1]
    if len(groups) < 2:
        return np.zeros((0, len(PEAK), 2), int)
    centers = np.array([group.mean(0) for group in groups])
    gaps = fcm_distances(*[torch.from_numpy(centers)] * 2).numpy()
    counts = []
    for a, b in _spanning_tree(gaps):
        near, far = (
            _places(groups[a], centers[a], centers[b]),
            _places(groups[b], centers[b], centers[a]),
        )
        start, end = np.median(near), 1 - np.median(far)
        places = (np.concatenate([near, 1 - far])[:, None] - start) / max(end - start, 1e-9)
        peaks = np.minimum((abs(places) < PEAK).sum(0), (abs(places - 1) < PEAK).sum(0))
        counts.append(np.stack([peaks, (abs(places - 0.5) < VALLEY).sum(0)], 1))
    return np.array(counts)


def _spanning_tree(gaps: np.ndarray) -> Iterator[tuple[int, int]]:
    """The edges of the minimum one, by Prim's method. SciPy's sorts all the pairs."""
    outside, last = np.arange(1, len(gaps)), 0
    reach, source = np.full(len(gaps), np.inf), np.zeros(len(gaps), int)
    while len(outside):
        closer = outside[gaps[last, outside] < reach[outside]]
        reach[closer], source[closer] = gaps[last, closer], last
        last = outside[reach[outside].argmin()]
        outside = outside[outside != last]
        yield source[last], last


def _places(members: np.ndarray, center: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where each member lies on the line from its fellows' mean, at 0, to ``other``, at 1.

    A mean that included the member would lean towards it, and make a valley in many dimensions.
    """
    offsets, line, pull = members - center, other - center, 1 / (len(members) - 1)
    along, squares = offsets @ line, np.einsum("ij,ij->i", offsets, offsets)
    lengths = line @ line + 2 * pull * along + pull**2 * squares
    return (1 + pull) * (along + pull * squares) / np.maximum(lengths, 1e-300)


def _density(counts: np.ndarray) -> np.ndarray:
    peaks, halfway = counts.sum(0).T
    return (halfway / VALLEY) / (np.maximum(peaks, 1) / PEAK)


def _p_value(counts: np.ndarray, density: np.ndarray) -> float:
    """A binomial test of the deepest valley, allowing for their number, and of all together."""
    if not len(counts):
        return 1.0
    chance = density * VALLEY / (density * VALLEY + PEAK)

    def test(counts: np.ndarray) -> float:
        return bdtr(counts[..., 1], np.maximum(counts.sum(-1), 1), chance).min()

    return float(min(len(counts) * test(counts), test(counts.sum(0)), 1))
