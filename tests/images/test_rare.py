import numpy as np
import pytest
import torch
import torch.nn.functional as F

from fuzzyext.images.rare import ImageClustering
from fuzzyext.metrics import clustering_accuracy
from fuzzyext.spectral.partition import Partitioner


def groups(*parts):
    """Points of unit length from parts (size, spread, centre), and the part of each. They vary
    along three of the centres' axes and three others."""
    rng, varies = np.random.default_rng(0), np.array([1, 1, 1, 0, 0, 1, 1, 1])
    points = [
        rng.normal(np.pad(center, (0, 8 - len(center))), spread * varies, (size, 8))
        for size, spread, center in parts
    ]
    truth = np.repeat(np.arange(len(parts)), [part[0] for part in parts])
    return Partitioner(F.normalize(torch.tensor(np.concatenate(points)).float()), 0), truth


def labels(partitioner, n_clusters):
    return ImageClustering("auto", False).partition(partitioner, n_clusters).labels


@pytest.mark.parametrize("styles", [(0, 0), (-0.15, 0.15)])
def test_classes_of_3_and_2_percent_are_found_beside_one_that_fills_the_embedding(styles):
    rare = [(15, 0.05, [1, 0, style, 0.7, 0]) for style in styles]
    partitioner, truth = groups((950, 1, [0]), (20, 0.05, [0, 1, 0, 0, 0.7]), *rare)
    truth = truth.clip(max=2)
    assert clustering_accuracy(truth, partitioner.partition(3).labels) < 0.7
    assert clustering_accuracy(truth, labels(partitioner, 3)) == 1


def test_a_small_clump_does_not_displace_two_classes_that_touch():
    partitioner, truth = groups((500, 1, [2.4]), (500, 1, [-2.4]), (15, 0.05, [0, 1, 0, 0.7]))
    assert clustering_accuracy(truth[:1000], labels(partitioner, 2)[:1000]) > 0.95
