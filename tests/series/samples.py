"""A quick estimator, and made-up series with their groups."""

import numpy as np

from fuzzyext import FCACC


def quick(n_clusters, **settings):
    """An FCACC that trains for a few steps."""
    return FCACC(
        n_clusters, **{"pretrain_steps": 12, "joint_steps": 4, "random_state": 0} | settings
    )


def fast(n_clusters, **settings):
    """An FCACC that trains nothing."""
    return FCACC(n_clusters, **{"preset": "fast", "random_state": 0} | settings)


def waves(sizes=(20, 20, 20), steps=64, noise=0.2, seed=0):
    """Sine waves at a random phase, with one frequency for each group."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(sizes)), sizes)
    t = np.arange(steps) + rng.uniform(0, 100, (len(y), 1))
    return np.sin(t * 0.25 * 1.7 ** y[:, None]) + rng.normal(0, noise, t.shape), y


def peaks(hours=(8, 12, 16, 20), days=7, size=30, noise=0.15, seed=0):
    """Hourly curves that differ only in the hour of their daily peak."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(hours)), size)
    hour = np.array(hours)[y, None] + rng.normal(0, 0.3, (len(y), 1))
    away = (np.arange(24 * days) - hour + 12) % 24 - 12
    height = rng.uniform(0.8, 1.2, (len(y), 1))
    return height * np.exp(-((away / 2) ** 2)) + rng.normal(0, noise, away.shape), y


def motifs(size=40, steps=200, seed=0):
    """A bump, a burst or a sawtooth, anywhere in a noisy series."""
    rng = np.random.default_rng(seed)
    t = np.linspace(0, 1, 30)
    shapes = [np.sin(np.pi * t), np.sin(8 * np.pi * t), 2 * t - 1]
    y = np.repeat(np.arange(3), size)
    X = rng.normal(0, 0.15, (len(y), steps))
    for series, group in zip(X, y, strict=True):
        start = rng.integers(steps - 30)
        series[start : start + 30] += 1.5 * shapes[group]
    return X, y


def templates(sizes, steps=48, noise=0.1, seed=0):
    """Noisy copies of one random smooth curve for each group."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(sizes)), sizes)
    basis = np.cos(np.pi * np.arange(1, 13)[:, None] * np.linspace(0, 1, steps))
    curves = rng.normal(0, 0.4, (len(sizes), 12)) @ basis
    return curves[y] + rng.normal(0, noise, (len(y), steps)), y


def sines(periods, sizes, steps=100, noise=0.3, seed=0):
    """Sine waves of these periods, at a random phase."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(periods)), sizes)
    turns = np.arange(steps) / np.array(periods)[y, None] + rng.random((len(y), 1))
    return np.sin(2 * np.pi * turns) + rng.normal(0, noise, turns.shape), y


def days(hours, sizes, noise=0.3, seed=0):
    """96 steps with one peak of height 2, at one of these hours."""
    y = np.repeat(np.arange(len(hours)), sizes)
    curves = 2 * np.exp(-((np.arange(96) / 4 - np.array(hours)[y, None]) ** 2) / 8)
    return curves + np.random.default_rng(seed).normal(0, noise, curves.shape), y
