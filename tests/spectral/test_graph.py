import pytest
import torch
from fuzzyext.spectral.axes import principal_axes

from fuzzyext.deep.cores import core_labels
from fuzzyext.spectral.graph import Graph, distinct, nearest, own_neighbors


def blobs(count, size, spread, seed=0):
    generator = torch.Generator().manual_seed(seed)
    centers = torch.randn(count, 8, generator=generator).repeat_interleave(size, 0)
    return centers + spread * torch.randn(centers.shape, generator=generator)


def test_nearest_matches_all_distances():
    queries, anchors = blobs(3, 50, 1), blobs(4, 30, 1, seed=1)
    expected = torch.cdist(queries.double(), anchors.double()).topk(5, largest=False)
    found = nearest(queries, anchors, 5)
    assert found.indices.equal(expected.indices)
    torch.testing.assert_close(found.distances, expected.values.float())


@pytest.mark.parametrize("spread", [0.01, 1])
def test_eigenvalues_match_a_dense_solver_even_when_repeated(spread):
    graph = Graph(own_neighbors(blobs(10, 50, spread), 10))
    values, vectors = graph.eigenvectors(12, seed=0)
    expected = torch.linalg.eigvalsh(graph.times(torch.eye(500))).flip(0)[:12]
    torch.testing.assert_close(values, expected, atol=1e-4, rtol=0)
    assert (graph.times(vectors.contiguous()) - values * vectors).abs().max() < 1e-3


def test_distinct_keeps_the_first_of_each_copy():
    assert distinct(blobs(3, 4, 0)).tolist() == [0, 4, 8]
    assert len(distinct(blobs(3, 4, 0.1))) == 12
    assert distinct(torch.zeros(5, 2)).tolist() == [0]


def test_principal_axes_match_the_svd():
    x = torch.randn(200, 60, generator=torch.Generator().manual_seed(0)) * 0.8 ** torch.arange(60)
    cosines = (torch.linalg.svd(x).Vh[:4] @ principal_axes(x, 4)).diagonal()
    assert cosines.abs().min() > 0.999


def test_core_sets_need_both_rank_and_membership():
    first = torch.tensor([0.99, 0.96, 0.98, 0.97, 0.6, 0.1, 0.02, 0.3])
    memberships = torch.stack([first, 1 - first], 1)
    assert core_labels(memberships, 0.5, 0.95).tolist() == [0, -1, 0, -1, -1, -1, 1, -1]
    assert (core_labels(memberships, 0.5, 1.0) == -1).all()
