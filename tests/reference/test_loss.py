"""The twin of the loss against its definition, written as loops."""

import math

import pytest
import torch

from fuzzyext import reference
from tests.batches import TINY, assert_close, parameters, value_and_gradients


def partners(level, shape, labels, lengths, seed):
    """``[i][t]`` is the two rows that mix_hard_negatives mixes, each as (series, step)."""
    batch, steps = shape
    places = torch.cartesian_prod(torch.arange(batch), torch.arange(steps)).view(batch, steps, 2)
    arguments = {"level": level, "lengths": torch.tensor(lengths), "seed": seed}
    rows = [
        reference.mix_hard_negatives(places.double(), labels, mix=mix, **arguments).long()
        for mix in (1.0, 0.0)
    ]
    return torch.stack(rows, 2).tolist()


def log_sum_exp(anchor, keys, temperature):
    return (torch.stack(keys) @ anchor / temperature).logsumexp(0)


def time_losses(p, q, sources, mix, temperature):
    for i in range(len(p)):
        n = len(p[i])
        if n < 2:
            continue
        plain = p[i] + q[i]
        hard = []
        if mix is not None:
            others = [sources[i][t][1][1] for t in range(n)]
            hard = [mix * z[i][t] + (1 - mix) * z[i][others[t]] for z in (p, q) for t in range(n)]
        for a, anchor in enumerate(plain):
            keys = plain[:a] + plain[a + 1 :] + hard
            yield log_sum_exp(anchor, keys, temperature) - p[i][a % n] @ q[i][a % n] / temperature


def instance_losses(p, q, core, sources, mix, temperature):
    def same_label(i, j):
        return core[i] >= 0 and core[i] == core[j]

    for t in range(max(map(len, p))):
        present = [i for i in range(len(p)) if len(p[i]) > t]
        for i in present:
            alike = [j for j in present if j == i or same_label(i, j)]
            positives = [q[j][t] for j in alike]
            negatives = [z[j][t] for z in (p, q) for j in present if j not in alike]
            for m in present if mix is not None else []:
                (k, _), (j, _) = sources[m][t]
                if k != j and not same_label(i, j):
                    negatives += [mix * z[k][t] + (1 - mix) * z[j][t] for z in (p, q)]
            everything = log_sum_exp(p[i][t], positives + negatives, temperature)
            yield everything - log_sum_exp(p[i][t], positives, temperature)


def pool(steps):
    return [
        torch.stack(steps[t : t + 2]).max(0).values  # of equal values, max picks the first
        for t in range(0, len(steps) - 1, 2)
    ]


def mean(losses):
    losses = list(losses)
    return sum(losses) / max(len(losses), 1)


def definition(
    za, zb, zc, labels=None, lengths=None, mix=0.2, temperature=1.0, cluster_pairs=True, seed=0
):
    batch, steps, _ = zb.shape
    lengths = [steps] * batch if lengths is None else lengths.tolist()
    core = labels.tolist() if labels is not None and cluster_pairs else [-1] * batch
    tensors = [z for z in (zb, zc, za) if z is not None]
    views = [[list(z[i, :n]) for i, n in enumerate(lengths)] for z in tensors]
    total, levels = sum(z[:0].sum() for z in tensors), 0
    while any(lengths):
        drawn = (batch, max(lengths)), labels, lengths, seed + levels
        p, *others = views
        for q in others:
            time = mean(time_losses(p, q, partners("time", *drawn), mix, temperature))
            instance = mean(
                instance_losses(p, q, core, partners("instance", *drawn), mix, temperature)
            )
            total = total + (time + instance) / 2
        views = [[pool(series) for series in view] for view in views]
        lengths, levels = [n // 2 for n in lengths], levels + 1
    return total / max(levels, 1)


def assert_matches_definition(views, **arguments):
    actual = value_and_gradients(reference.hierarchical_contrastive_loss, views, **arguments)
    expected = value_and_gradients(definition, views, **arguments)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, 1e-11)


@pytest.mark.parametrize("case", parameters(TINY))
def test_twin_matches_the_definition(case):
    assert_matches_definition(case.views(), **case.batch(), **case.options)


def test_ties_send_their_gradient_to_the_earlier_step():
    views = [view.detach().round().requires_grad_() for view in TINY["plain"].views()]
    assert_matches_definition(views, seed=0)


def test_equal_vectors_give_the_log_of_the_key_counts():
    z = torch.ones(3, 2, 4, dtype=torch.float64)
    time, instance = math.log(4 * 2 - 1), math.log(4 * 3 - 1)
    pairs, levels = 2, 2
    loss = reference.hierarchical_contrastive_loss(z, z, z, seed=0)
    assert loss.item() == pytest.approx(pairs * (time + 2 * instance) / 2 / levels)


def test_twin_traces_as_one_graph():
    case = TINY["one step"]
    arguments = {"labels": torch.tensor([0, 1, 0, -1, 1]), "lengths": torch.tensor([2, 2, 0, 1, 2])}
    views = [view.repeat(1, 2, 1) for view in case.views()]
    twin = reference.hierarchical_contrastive_loss
    traced = torch.compile(twin, fullgraph=True, backend="eager")
    assert traced(*views, **arguments, seed=3) == twin(*views, **arguments, seed=3)
