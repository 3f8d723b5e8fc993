import math

import pytest
import torch

from fuzzyext.images import losses


def draw(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(*shape, generator=generator, dtype=torch.float64, requires_grad=True)


def assert_same_with_gradient(actual, expected, leaf):
    torch.testing.assert_close(actual, expected)
    (gradient,), (wanted,) = (torch.autograd.grad(loss, leaf) for loss in (actual, expected))
    torch.testing.assert_close(gradient, wanted)
    assert gradient.norm() > 1e-3


def cosine(a, b):
    return a @ b / (a.norm() * b.norm())


def test_reconstruction_is_the_mean_squared_error():
    decoded, target = draw(3, 2, 4, 5), draw(3, 2, 4, 5, seed=1)
    expected = ((decoded - target) ** 2).sum() / 120
    assert_same_with_gradient(losses.reconstruction_loss(decoded, target), expected, decoded)


@pytest.mark.parametrize("epsilon", [None, 0.5, 0.95, 1.0])
def test_similarity_matches_its_formula(epsilon):
    z, u = draw(10, 6), (3 * draw(5, 3, seed=1)).softmax(1).repeat(2, 1).detach()
    expected = 0
    for i in range(10):
        others, copy = [j for j in range(10) if j != i], (i + 5) % 10
        total = sum(torch.exp(cosine(z[i], z[j]) / 0.3) for j in others)
        surprise = {j: total.log() - cosine(z[i], z[j]) / 0.3 for j in others}
        alike = [j for j in others if j == copy or (epsilon and cosine(u[i], u[j]) > epsilon)]
        expected = expected + (surprise[copy] + sum(surprise[j] for j in alike) / len(alike)) / 20
    pairs = epsilon and losses.pseudo_label_pairs(u, epsilon)
    assert_same_with_gradient(losses.similarity_loss(z, 0.3, pairs), expected, z)


@pytest.mark.parametrize(("m", "weight"), [(1.5, 0.5), (2.0, 0.05), (1.1, 4.0)])
def test_clustering_matches_its_formula(m, weight):
    points, centers = 0.3 * draw(7, 4), 0.3 * draw(3, 4, seed=1).detach()
    u = draw(7, 3, seed=2).softmax(1).detach()
    d = ((points[:, None] - centers) ** 2).sum(2)
    w = torch.softmax(-d / weight, 1)
    expected = (u**m * d + w * d + weight * w * w.log()).sum() / 7
    actual = losses.clustering_loss(points, centers, u, m, weight)
    assert_same_with_gradient(actual, expected, points)


def test_the_adaptive_weights_beat_even_ones():
    points, centers = draw(7, 4), draw(3, 4, seed=1)
    even = ((points[:, None] - centers) ** 2).sum(2).mean() - 0.5 * math.log(3)
    assert losses.clustering_loss(points, centers, torch.full((7, 3), 1 / 3), 99.0, 0.5) < even
    assert losses.clustering_loss(points, centers, torch.zeros(7, 3), 2.0, 0.5) == 0


def test_every_other_view_is_a_positive():
    z = draw(8, 6)
    expected = 0
    for i in range(8):
        logits = {j: cosine(z[i], z[j]) / 0.3 for j in range(8) if j != i}
        total = sum(map(torch.exp, logits.values())).log()
        expected = expected + sum(total - x for j, x in logits.items() if j % 2 == i % 2) / 24
    assert_same_with_gradient(losses.similarity_loss(z, 0.3, None, 4), expected, z)
