"""Neighbours, their graph, its eigenvectors and its connected components."""

import pytest
import torch
import torch.nn.functional as F

from fuzzyext.spectral import components
from fuzzyext.spectral.eigen import leading_eigenpairs
from fuzzyext.spectral.graph import Graph
from fuzzyext.spectral.neighbors import locally_whitened, own_neighbors
from fuzzyext.validity.axes import principal_axes
from fuzzyext.validity.copies import distinct
from tests.spectral.points import blobs


def test_neighbours_match_all_distances_and_leave_out_the_point():
    points = blobs([50] * 3, 1)[0]
    expected = torch.cdist(points.double(), points.double()).topk(6, largest=False)
    found = own_neighbors(points, 5)
    assert found.indices.equal(expected.indices[:, 1:])
    torch.testing.assert_close(found.distances, expected.values[:, 1:].float())


def test_the_graph_is_symmetric_and_a_true_partition_cuts_nothing():
    points, labels = blobs([40, 40], 0.1)
    graph = Graph(own_neighbors(points, 5))
    matrix = graph.times(torch.eye(80))
    torch.testing.assert_close(matrix, matrix.T)
    assert graph.conductance(labels) == 0
    assert graph.conductance(torch.arange(80) % 2) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("spread", [0.01, 1])
def test_eigenvalues_match_a_dense_solver_even_when_repeated(spread):
    graph = Graph(own_neighbors(blobs([50] * 10, spread)[0], 10))
    values, vectors = leading_eigenpairs(graph.times, graph.size, 12, seed=0)
    expected = torch.linalg.eigvalsh(graph.times(torch.eye(500))).flip(0)[:12]
    torch.testing.assert_close(values, expected, atol=1e-4, rtol=0)
    assert (graph.times(vectors.contiguous()) - values * vectors).abs().max() < 1e-3


def test_whitening_shrinks_the_directions_in_which_neighbours_differ():
    points = blobs([100], 1)[0] * torch.tensor([1, 1, 1] + [0.01] * 13)
    points[:, -1] = torch.arange(100) % 2 * 6 - 3
    whitened = locally_whitened(points, own_neighbors(points, 5))
    assert whitened[:, 0].std() < 0.6 * F.normalize(points)[:, 0].std()


def test_a_rare_group_is_a_component_and_a_slice_of_a_cloud_is_not_separate():
    points, labels = blobs([200, 5], 0.1)
    neighbors = own_neighbors(points, 10)
    assert components.clearest(points, neighbors, [2, 3, 4]).bincount().sort().values.tolist() == [
        5,
        200,
    ]
    assert components.separation(points, neighbors, labels) > 1
    assert (
        components.separation(points, neighbors, (points[:, 0] > points[:200, 0].mean()).long())
        == 0
    )


def test_distinct_keeps_the_first_of_each_copy():
    rows, places, _ = distinct(blobs([4] * 3, 0)[0], 2)
    assert rows.tolist() == [0, 4, 8] and places.tolist() == [0] * 4 + [1] * 4 + [2] * 4
    assert len(distinct(blobs([4] * 3, 0.1)[0], 2)[0]) == 12


def test_principal_axes_match_the_svd():
    x = torch.randn(200, 60, generator=torch.Generator().manual_seed(0)) * 0.8 ** torch.arange(60)
    cosines = (torch.linalg.svd(x).Vh[:4] @ principal_axes(x, 4)).diagonal()
    assert cosines.abs().min() > 0.999
