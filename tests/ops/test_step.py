import pytest
import torch

from fuzzyext import ops, reference

TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}  # worst measured: 2e-6


def stored(lengths, channels, device):
    """Series end to end. Channel 0 holds each step's place, from 1."""
    generator = torch.Generator().manual_seed(0)
    bounds = torch.tensor([0, *lengths]).cumsum(0)
    values = torch.randn(sum(lengths), channels, generator=generator)
    values[:, 0] = torch.arange(len(values)) + 1
    order = torch.randperm(len(lengths), generator=generator)
    return [x.to(device) for x in (values, bounds, order)]


def core_sets(cores):
    grouped, members = cores.sort(stable=True)
    first = torch.searchsorted(grouped, cores)
    return cores, members, first, torch.searchsorted(grouped, cores, right=True) - first


@pytest.mark.parametrize(
    ("lengths", "channels", "paired", "options"),
    [
        ([1], 1, False, {"batch_size": 1, "window": 1, "noise": 0.5, "excerpt": 1}),
        ([2, 40, 1, 17, 9], 3, True, {"batch_size": 5, "window": 16, "noise": 0.8}),
        ([300, 5, 270, 31], 2, True, {"batch_size": 2, "window": 33, "excerpt": 257}),
        ([9] * 7, 1, False, {"batch_size": 3, "window": 9, "noise": 0.0, "excerpt": 4}),
    ],
)
def test_views_match_twin(target, lengths, channels, paired, options):
    sets = core_sets(torch.arange(len(lengths), device=target) % 3 - 1) if paired else None
    for seed in torch.tensor([0, -7, 2**40], device=target):
        arguments = *stored(lengths, channels, target), seed, sets
        got, expected = (module.draw_views(*arguments, **options) for module in (ops, reference))
        torch.testing.assert_close(got, expected, **TOLERANCE)


@pytest.mark.large
@pytest.mark.parametrize("window", [1, 2, 16, 128])
def test_views_share_their_overlap_and_stay_inside_their_series(window):
    lengths = torch.randint(1, 300, (64,), generator=torch.Generator().manual_seed(window))
    values, bounds, order = stored(lengths.tolist(), 1, "cpu")
    options = {"batch_size": 32, "window": window, "noise": 0.0, "excerpt": 200}
    for seed in torch.arange(20):
        views = ops.draw_views(values, bounds, order, seed, **options)
        assert len(views.rows.unique()) == 32 and views.overlap.min() >= 1
        places, is_kept = views.x.unflatten(0, (4, 32)).unbind(3)
        sizes, leads = views.lengths.view(4, 32), views.leads.view(3, 32)
        inside = (places > bounds[views.rows, None]) & (places <= bounds[views.rows + 1, None])
        assert inside.equal(is_kept == 1) and is_kept[3].sum(1).equal(sizes[3].float())
        assert sizes[3].equal(lengths[views.rows].clamp(max=200))
        assert (sizes[0] - leads[0]).equal(sizes[2]) and sizes[2].equal(views.overlap)
        assert (leads[0] + sizes[1] <= window).all()
        # Every kept step of a series' views points to the same start of the overlap.
        starts = (places[:3] - torch.arange(200) + leads[..., None]).where(inside[:3], torch.nan)
        spread = starts.nan_to_num(0).amax((0, 2)) - starts.nan_to_num(1e9).amin((0, 2))
        assert (spread <= 0).all()
        assert abs(is_kept[:3].sum() / sizes[:3].sum() - 0.5) < 2 / sizes[:3].sum().sqrt()


@pytest.mark.large
def test_core_members_get_a_partner_and_the_others_keep_their_place():
    data, cores = stored([4] * 400, 1, "cpu"), torch.arange(400) % 5 - 1
    options = {"batch_size": 41, "window": 4}
    alone = ops.draw_views(*data, torch.tensor(3), **options).rows
    views = ops.draw_views(*data, torch.tensor(3), core_sets(cores), **options)
    leaders, partners, _ = views.labels.split(20)
    is_core = leaders >= 0
    assert views.labels.equal(cores[views.rows]) and 0 < is_core.sum() < 20
    assert partners[is_core].equal(leaders[is_core])
    assert (views.rows != alone).nonzero()[:, 0].equal(20 + is_core.nonzero()[:, 0])


def test_indices_out_of_range_are_not_followed(target):
    values, bounds, order = stored([5, 6, 7], 1, target)
    wild = torch.tensor([-(2**62), 2**62, 99], device=target)
    seed, options = torch.tensor(0, device=target), {"batch_size": 3, "window": 8, "excerpt": 30}
    views = ops.draw_views(values, 7 * bounds - 20, wild, seed, [wild] * 4, **options)
    assert views.x.min() >= 0 and views.x.max() <= len(values)
    crops, pooled = ops.crop_and_pool(values.view(3, 3, 2), wild[:2], wild.flip(0), 4)
    assert crops[0, :3].equal(values.view(3, 3, 2)[0]) and not crops[1].any()
    assert pooled.isneginf().all()


def with_gradient(function, x, *arguments):
    x = x.detach().requires_grad_()
    found = function(x, *arguments)
    found = found if isinstance(found, tuple) else (found,)
    generator = torch.Generator().manual_seed(1)
    upstream = [torch.randn(part.shape, generator=generator).to(part) for part in found]
    return *found, *torch.autograd.grad(found, x, upstream)


@pytest.mark.parametrize(
    ("steps", "features", "starts", "lengths", "window"),
    [
        (1, 1, [0], [1, 1], 1),
        (9, 64, [0, 3, 8], [9, 7, 8], 5),
        (70, 37, [2], [40, 70, 0, 33], 64),
        (6, 3, [], [6, 2], 0),
    ],
)
def test_crops_match_twin(target, steps, features, starts, lengths, window):
    generator = torch.Generator().manual_seed(0)
    z = torch.randn(len(lengths), features, steps, generator=generator).round().mT  # with ties
    for series, length in zip(z, lengths, strict=True):
        series[length:] = torch.nan
    indices = (torch.tensor(x, dtype=torch.int64, device=target) for x in (starts, lengths))
    arguments = z.to(target), *indices, window
    got, expected = (with_gradient(m.crop_and_pool, *arguments) for m in (ops, reference))
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def test_nan_wins_the_maximum_and_an_unused_result_has_no_gradient(target):
    z, lengths = torch.ones(2, 40, 3, device=target), torch.tensor([40, 40], device=target)
    z[1, 35, 1] = torch.nan
    crops, pooled = ops.crop_and_pool(z.requires_grad_(), lengths[:1] - 2, lengths, 2)
    assert pooled.isnan().tolist() == [[False, True, False]]
    (grad,) = torch.autograd.grad(crops.sum(), z)
    assert grad.sum() == 6 and grad[0, 38:].all()


def loss_sample(batch, inputs, features, clusters, device):
    generator = torch.Generator().manual_seed(0)
    shapes = (batch, inputs), (clusters, features), (batch, clusters), (inputs,), (inputs, features)
    x, centers, logits, mean, axes = (
        torch.randn(s, generator=generator).to(device) for s in shapes
    )
    x = mean + x * torch.logspace(-2, 1, batch, device=device)[:, None] / inputs
    return x, centers, logits.softmax(1), (mean, axes, 0.05, 2.0)


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (8, 64, 64, 5), (7, 67, 9, 3), (5, 3, 131, 40)])
def test_clustering_loss_matches_twin(target, shape):
    """The rows lie below the floor, between it and the limit, and above the limit."""
    x, centers, memberships, projection = loss_sample(*shape, target)
    for arguments in (
        (x, centers, memberships, projection),
        (x @ projection[1], centers, memberships),
    ):
        got, expected = (with_gradient(m.clustering_loss, *arguments) for m in (ops, reference))
        for a, b in zip(got, expected, strict=True):
            assert (a - b).norm() <= 1e-4 * b.norm()


def test_names_a_wrong_argument(device):
    data, seed = stored([5, 6], 1, device), torch.tensor(0, device=device)
    with pytest.raises(ValueError, match="batch_size must be from 1 to the 2 series, not 3"):
        ops.draw_views(*data, seed, batch_size=3, window=4)
    with pytest.raises(ValueError, match=r"z must have shape \[S, T, D\], not \[11, 1\]"):
        ops.crop_and_pool(*data, 4)
    x, centers, memberships, _ = loss_sample(2, 4, 3, 5, device)
    with pytest.raises(ValueError, match=r"centers must have shape \[5, 4\], not \[5, 3\]"):
        ops.clustering_loss(x, centers, memberships)
    with pytest.raises(RuntimeError, match="gradient for x alone"):
        ops.clustering_loss(x[:, :3], centers.requires_grad_(), memberships)


@pytest.mark.large
def test_opcheck(device):
    own, seed = torch.ops.fuzzyext, torch.tensor(0, device=device)
    values, bounds, order = stored([4, 4, 4], 2, device)
    drawing = values, bounds, order, seed, *core_sets(order), 2, 3, 3, 4, 0.5
    torch.library.opcheck(own.draw_views, drawing)
    z = values.view(3, 4, 2).requires_grad_()
    torch.library.opcheck(own.crop_and_pool, (z, order[:2], order + 2, 3))
    x, centers, memberships, projection = loss_sample(2, 4, 3, 5, device)
    torch.library.opcheck(
        own.clustering_loss, (x.requires_grad_(), centers, memberships, *projection)
    )
