import pytest
import torch

from fuzzyext import ops, reference


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def every_distance(queries, points):
    return torch.cdist(
        queries.double(), points.double(), compute_mode="donot_use_mm_for_euclid_dist"
    ).square()


def check(target, queries, points, k, op=ops.nearest_neighbors):
    """Near ties may fall either way, so the indices are judged by their distances."""
    distances, indices = (x.cpu() for x in op(queries.to(target), points.to(target), k))
    exact = every_distance(queries, points)
    for expected in (exact.sort().values[:, :k], exact.gather(1, indices)):
        torch.testing.assert_close(
            distances, expected.to(distances.dtype), rtol=1e-5, atol=0, equal_nan=True
        )
    assert (indices.sort().values.diff() > 0).all()
    assert (indices.diff()[distances.diff() == 0] > 0).all()
    return distances, indices


@pytest.mark.parametrize(
    ("n", "m", "d", "k"),
    [
        (0, 3, 2, 1),
        (3, 0, 2, 0),
        (5, 40, 0, 2),
        (1, 1, 1, 1),
        (2, 150, 3, 2),
        (7, 33, 17, 33),
        (13, 193, 65, 1),
        (9, 411, 31, 21),
        (5, 290, 5, 131),
        pytest.param(500, 3_001, 130, 300, marks=pytest.mark.large),
        pytest.param(7, 30, 33_000, 3, marks=pytest.mark.large),
    ],
)
def test_finds_the_nearest(target, n, m, d, k):
    check(target, normal(n, d), normal(m, d, seed=1), k)


@pytest.mark.parametrize(
    ("n", "k"), [(390, 2), *(pytest.param(n, 21, marks=pytest.mark.large) for n in (768, 1_931))]
)
def test_each_point_is_its_own_nearest(target, n, k):
    points = normal(n, 13)
    distances, indices = check(target, points, points, k)
    assert not distances[:, 0].any() and torch.equal(indices[:, 0], torch.arange(n))


def with_rows(x, value):
    x[[0, 50, 51], 1] = value
    return x


HARD = {
    "far from the origin": lambda x: x + 1e4,
    "tight groups": lambda x: 1e-4 * x + x[:3].repeat(len(x) // 3, 1),
    "sorted along a line": lambda x: 0.01 * x - torch.arange(len(x))[:, None],
    "one wide column": lambda x: x * torch.tensor([1e3] + [1] * (x.shape[1] - 1)),
    "rows of every scale": lambda x: x * torch.logspace(-17, 17, len(x))[:, None],
    "tiny": lambda x: 1e-16 * x,
    "outliers": lambda x: with_rows(x, 1e9),
    "NaN": lambda x: with_rows(x, torch.nan),
    "infinity": lambda x: with_rows(x, torch.inf),
}


@pytest.mark.parametrize("kind", HARD)
def test_the_screen_drops_no_neighbor(target, kind):
    points = HARD[kind](normal(210, 9))
    check(target, points[::35], points, 5)


@pytest.mark.large
@pytest.mark.parametrize("op", [ops.nearest_neighbors, reference.nearest_neighbors])
@pytest.mark.parametrize("kind", HARD)
def test_hard_points_among_themselves(target, kind, op):
    points = HARD[kind](normal(900, 40))
    check(target, points, points, 11, op)


@pytest.mark.parametrize("op", [ops.nearest_neighbors, reference.nearest_neighbors])
def test_ties_go_to_the_lower_index(target, op):
    points = normal(400, 3).round()
    _, indices = check(target, points[:6], points, 9, op)
    assert torch.equal(indices, every_distance(points[:6], points).argsort(stable=True)[:, :9])


@pytest.mark.large
def test_a_result_depends_on_neither_threads_nor_other_queries(target):
    points = normal(1_000, 70).to(target)
    threads = torch.get_num_threads()
    try:
        results = []
        for count in (1, 3):
            torch.set_num_threads(count)
            results.append(ops.nearest_neighbors(points, points, 7))
    finally:
        torch.set_num_threads(threads)
    results += [ops.nearest_neighbors(points[:n], points, 7) for n in (1, 333)]
    for result in results[1:]:
        for part, whole in zip(result, results[0], strict=True):
            assert torch.equal(part, whole[: len(part)])


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_dtypes_and_strides(device, dtype):
    points = normal(6, 40).to(dtype).T.requires_grad_()
    distances, _ = check(device, points.detach()[::8], points.detach(), 3)
    assert distances.dtype == torch.promote_types(dtype, torch.float32)
    assert not ops.nearest_neighbors(points[:1], points, 1)[0].requires_grad


@pytest.mark.parametrize("op", [ops.nearest_neighbors, reference.nearest_neighbors])
def test_names_a_wrong_argument(op):
    with pytest.raises(ValueError, match="number of points, 3, not 4"):
        op(normal(2, 5), normal(3, 5), 4)
    with pytest.raises(ValueError, match="points must have shape"):
        op(normal(2, 5), normal(3, 4), 1)


@pytest.mark.large
def test_opcheck(device):
    arguments = normal(9, 4).to(device), normal(50, 4).to(device), 3
    torch.library.opcheck(torch.ops.fuzzyext.nearest_neighbors, arguments)
