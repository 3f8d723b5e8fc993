"""Made-up images, and a fit short enough for tests."""

import numpy as np
from scipy.ndimage import gaussian_filter

from fuzzyext import DAFC


def bars(n=32, side=16, seed=0):
    """Noisy uint8 images [n, side, side] of one bar at any offset: horizontal, then vertical."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 40, (n, side, side), dtype=np.uint8)
    for image, start in zip(X, rng.integers(1, side - 3, n), strict=True):
        image[start : start + 3] += 200
    X[n // 2 :] = X[n // 2 :].transpose(0, 2, 1).copy()
    return X, np.arange(n) >= n // 2


def colours(n=24, height=12, width=12, seed=0):
    """Noisy uint8 images [n, height, width, 3]: red, green and blue in turn."""
    X = np.random.default_rng(seed).integers(0, 60, (n, height, width, 3), dtype=np.uint8)
    y = np.arange(n) % 3
    X[np.arange(n), :, :, y] += 180
    return X, y


def quick(n_clusters=2, **settings):
    defaults = {"pretrain_steps": 4, "joint_steps": 1, "batch_size": 8, "random_state": 0}
    return DAFC(n_clusters, **defaults | settings)


def photos(n=24, side=32, seed=0):
    """Uint8 images [n, side, side, 3] of smooth patches in many colours, reddish or bluish."""
    rng = np.random.default_rng(seed)
    X = gaussian_filter(rng.normal(size=(n, side, side, 3)), (0, side / 12, side / 12, 0))
    X = 110 + 20 * (X + X.sum(3, keepdims=True)) / X.std()
    y = np.arange(n) % 2
    X[np.arange(n), :, :, 2 * y] += 60
    return X.clip(0, 255).astype(np.uint8), y


def glyphs(n=24, side=32, seed=0):
    """Uint8 images [n, side, side, 3] of a soft stroke in one colour on paper of another."""
    rng = np.random.default_rng(seed)
    strokes = gaussian_filter((bars(n, side, seed)[0] > 100).astype(float), (0, 0.6, 0.6))
    ink, paper = rng.uniform(0, 255, (2, n, 1, 1, 3))
    return (paper + strokes[..., None] * (ink - paper)).astype(np.uint8)
