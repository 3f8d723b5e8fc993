"""What goes where in the pictures that both the plots and the report draw."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fuzzyext.validity.axes import principal_axes

INK = "#334155"
PALETTE = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#17becf", "#e377c2", "#bcbd22"),
    *("#8c564b", "#7f7f7f", "#393b79", "#637939", "#8c6d31", "#843c39", "#7b4173", "#6b6ecf"),
    *("#b5cf6b", "#e7ba52", "#d6616b", "#ce6dbd"),
)
HEATMAP_COLUMNS = 1_000
EXACT_POINTS = 2_000
TSNE_NEIGHBORS, TSNE_STEPS, TSNE_EARLY_STEPS = 12, 160, 40


def cluster_color(cluster: int) -> str:
    """The colour of a cluster in every plot. Colours repeat after 20 clusters."""
    return PALETTE[cluster % len(PALETTE)]


class ClusterMap(NamedTuple):
    places: np.ndarray  # [n, 2]
    labels: np.ndarray
    opacity: np.ndarray
    middles: dict[int, np.ndarray]  # where to write the numbers of the first 50 clusters


def cluster_map(points: np.ndarray, memberships: np.ndarray) -> ClusterMap:
    places, labels, confidence = _in_the_plane(points), memberships.argmax(1), memberships.max(1)
    even = 1 / max(memberships.shape[1], 2)
    opacity = 0.15 + 0.85 * ((confidence - even) / max(confidence.max() - even, 0.1)).clip(0, 1)
    middles = {}
    for cluster in np.unique(labels)[:50].tolist():
        own = places[labels == cluster]
        middles[cluster] = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
    return ClusterMap(places, labels, opacity, middles)


def heatmap(memberships: np.ndarray) -> np.ndarray:
    """The memberships [K, n] of evenly spaced samples, by cluster and falling confidence."""
    order = np.lexsort((-memberships.max(axis=1), memberships.argmax(axis=1)))
    shown = np.linspace(0, len(order) - 1, min(len(order), HEATMAP_COLUMNS)).astype(int)
    return memberships[order[shown]].T


def loss_stages(history: dict[str, Any]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The steps and losses of each stage that ran, or the iterations and objectives of FCM."""
    if "loss" not in history:
        objective = np.array(history["objective"])
        return {"objective": (np.arange(1, len(objective) + 1), objective)}
    steps, loss = np.array(history["step"]), np.array(history["loss"])
    is_joint = steps > min(history["round_step"], default=np.inf)
    stages = {"pretraining": ~is_joint, "joint training": is_joint}
    return {name: (steps[own], loss[own]) for name, own in stages.items() if own.any()}


def contact_sheet(images: Sequence[np.ndarray], like: np.ndarray, n: int, side: int) -> Image.Image:
    """Up to ``n`` images [H, W, 3] in a grid, each with the proportions of ``like``."""
    columns, gap = min(int(np.ceil(np.sqrt(2 * n))), n), side // 20
    height, width = (np.array(like.shape[:2]) * side / max(like.shape[:2])).astype(int).clip(1)
    size = (columns * (width + gap) - gap, -(-n // columns) * (height + gap) - gap)
    sheet = Image.new("RGB", size, "white")
    for place, image in enumerate(images):
        corner = (place % columns * (width + gap), place // columns * (height + gap))
        sheet.paste(Image.fromarray(image).resize((width, height)), corner)
    return sheet


def _in_the_plane(points: np.ndarray) -> np.ndarray:
    points = points - points.mean(axis=0)
    if not np.ptp(points, axis=0).any():
        return np.zeros((len(points), 2))
    points /= np.abs(points).max()
    if points.shape[1] == 1:  # spread out sideways, or the points would hide each other
        return np.column_stack([points, np.random.default_rng(0).random(len(points))])
    if points.shape[1] == 2:
        return points
    x = torch.from_numpy(points).float()
    if len(x) > EXACT_POINTS:
        from sklearn.manifold import TSNE  # slow to import

        return TSNE(max_iter=400, angle=0.8, random_state=0).fit_transform(
            x @ principal_axes(x, 50)
        )
    places = torch.nn.functional.pad(x @ principal_axes(x, 2), (0, 1))[:, :2]
    return (places if len(x) < 10 else _tsne(x, places)).double().numpy()


def _tsne(x: Tensor, start: Tensor) -> Tensor:
    """Exact t-SNE with equal affinities to the nearest neighbours. On a few hundred points it
    takes a fifth of the time of scikit-learn's, which builds a tree at each step."""
    n, k = len(x), min(TSNE_NEIGHBORS, len(x) // 4)
    near = torch.cdist(x, x).fill_diagonal_(torch.inf).topk(k, largest=False).indices
    affinities = torch.zeros(n, n).scatter_(1, near, 0.5 / (n * k))
    affinities = affinities + affinities.T
    jitter = torch.randn(n, 2, generator=torch.Generator().manual_seed(0))  # parts equal points
    y, velocity, ones = 0.01 * (start / start.std() + 0.01 * jitter), 0 * start, torch.ones(n, 1)
    for step in range(TSNE_STEPS):
        pull, momentum = (4, 0.5) if step < TSNE_EARLY_STEPS else (1, 0.85)
        norms = y.square().sum(1, keepdim=True)
        kernel = torch.cat([-2 * y, norms + 1, ones], 1) @ torch.cat([y, ones, norms], 1).T
        kernel.reciprocal_().fill_diagonal_(0)
        forces = torch.add(affinities, kernel, alpha=-1 / (pull * float(kernel.sum()))).mul_(kernel)
        velocity = momentum * velocity + 0.8 * n * (forces @ y - forces.sum(1, keepdim=True) * y)
        y = y + velocity
    return y
