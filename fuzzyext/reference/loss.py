"""FCACC's hierarchical contrastive loss in plain PyTorch.

B series, L steps, D features, V views in the order b, c, a. Unlike the kernels, the twin builds
the hard negatives and holds 2L x 4L similarities per series and pair. Nothing here reads a
tensor's values on the host, so it compiles whole and replays in a CUDA graph.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from fuzzyext.reference.batch import as_int64, as_seed, check_batch, check_loss, widen
from fuzzyext.reference.mixing import draw_partners, families, mix_series, mix_steps, series_keys

_NO_TARGET = -1


def hierarchical_contrastive_loss(
    za: Tensor | None,
    zb: Tensor,
    zc: Tensor,
    labels: Tensor | None = None,
    *,
    lengths: Tensor | None = None,
    mix: float | None = 0.2,
    temperature: float = 1.0,
    cluster_pairs: bool = True,
    seed: int | Tensor | None = None,
) -> Tensor:
    """Twin of :func:`fuzzyext.ops.hierarchical_contrastive_loss`."""
    check_loss(mix, temperature)
    given = {"zb": zb, "zc": zc} if za is None else {"zb": zb, "zc": zc, "za": za}
    views = {name: widen(view, name) for name, view in given.items()}
    labels, lengths = as_int64(labels, "labels", zb), as_int64(lengths, "lengths", zb)
    check_batch(zb, "zb", labels, lengths)
    z = _stack(views)
    _, batch, steps, _ = z.shape
    if z.numel() == 0:
        return z.sum()
    if lengths is not None:
        z = torch.where(_present(lengths, steps).unsqueeze(-1), z, 0)
    levels = torch.arange(_count_levels(steps), device=z.device)
    keys = series_keys(as_seed(0 if mix is None else seed, z) + levels, batch)  # [levels, B]
    family = families(labels)
    core = labels if cluster_pairs else None

    total = z.new_zeros(())
    with torch.autocast(z.device.type, enabled=False):
        for level, level_keys in enumerate(keys):
            z = _pool(z) if level else z
            n = None if lengths is None else lengths >> level
            total = total + level_terms(z, level_keys, family, core, n, mix, temperature)
    used = len(levels) if lengths is None else (lengths.max() >> levels > 0).sum().clamp_min(1)
    return total / (2 * used)


def level_terms(
    z: Tensor,
    series_bits: Tensor,
    family: Tensor | None,
    core: Tensor | None,
    lengths: Tensor | None,
    mix: float | None,
    temperature: float,
) -> Tensor:
    """Both terms of one level z [V, B, L, D], summed over the pairs."""
    total = _instance_term(z, series_bits, family, core, lengths, mix, temperature)
    if z.shape[2] == 1:
        return total
    return total + _time_term(z, series_bits, lengths, mix, temperature)


def _stack(views: dict[str, Tensor]) -> Tensor:
    """[V, B, L, D], from views that are all like zb."""
    shape, dtype = views["zb"].shape, views["zb"].dtype
    for name, view in views.items():
        if view.shape != shape:
            raise ValueError(f"{name} must have shape {list(shape)}, not {list(view.shape)}")
        if view.dtype != dtype:
            raise ValueError(f"{name} must have dtype {dtype}, not {view.dtype}")
    return torch.stack(list(views.values()))


def _count_levels(steps: int) -> int:
    """``steps.bit_length()``, which torch.compile cannot trace for a dynamic size."""
    return 1 + _count_levels(steps // 2) if steps > 0 else 0


def _present(lengths: Tensor, steps: int) -> Tensor:
    return torch.arange(steps, device=lengths.device) < lengths.unsqueeze(1)  # [B, L]


def _pool(z: Tensor) -> Tensor:
    """Halve the steps. A tie goes to the earlier one."""
    earlier, later = z[:, :, : z.shape[2] // 2 * 2].unflatten(2, (-1, 2)).unbind(3)
    return torch.where(later > earlier, later, earlier)


def _bias(hidden: Tensor, z: Tensor) -> Tensor:
    """Added to logits, it removes the hidden keys. It is finite, so that empty rows stay so."""
    return hidden.to(z.dtype) * (torch.finfo(z.dtype).min / 4)


def _pairs(z: Tensor) -> Tensor:
    """[V, B, L, D] -> [V - 1, B, 2L, D]: view b followed by each of the others."""
    return torch.cat([z[:1].expand_as(z[1:]), z[1:]], 2)


def _time_term(
    z: Tensor, series_bits: Tensor, lengths: Tensor | None, mix: float | None, temperature: float
) -> Tensor:
    """The time term, summed over the pairs."""
    views, batch, steps, _ = z.shape
    anchors = keys = _pairs(z)
    if mix is not None:
        keys = torch.cat([anchors, _pairs(mix_steps(z, series_bits, lengths, mix))], 2)

    bias = _bias(torch.eye(2 * steps, keys.shape[2], device=z.device), z)
    target = torch.arange(2 * steps, device=z.device).roll(steps).expand(batch, -1)  # [B, 2L]
    count: Tensor | int = target.numel()
    if lengths is not None:
        present = _present(lengths * (lengths > 1), steps)
        padding = ~present.repeat(views - 1, keys.shape[2] // steps)
        bias = bias + _bias(padding, z).unsqueeze(1)
        target = torch.where(present.repeat(1, 2), target, _NO_TARGET)
        count = (2 * present.sum()).clamp_min(1)

    logits = torch.baddbmm(bias, anchors.flatten(0, 1) / temperature, keys.flatten(0, 1).mT)
    target = target.repeat(views - 1, 1).flatten()
    total = F.cross_entropy(logits.flatten(0, 1), target, ignore_index=_NO_TARGET, reduction="sum")
    return total / count


def _instance_term(
    z: Tensor,
    series_bits: Tensor,
    family: Tensor | None,
    core: Tensor | None,
    lengths: Tensor | None,
    mix: float | None,
    temperature: float,
) -> Tensor:
    """The instance term, summed over the pairs. ``family`` mixes and ``core`` pairs."""
    _, batch, steps, _ = z.shape
    alike = torch.eye(batch, dtype=torch.bool, device=z.device)
    if core is not None:
        labelled = core.unsqueeze(1) >= 0
        alike = alike | (labelled & (core.unsqueeze(1) == core))
    absent = alike.new_zeros(steps, batch) if lengths is None else ~_present(lengths, steps).T
    absent = absent.unsqueeze(1)  # [L, 1, B]; the masks below are [L, anchor, key]

    keys = [z]
    hidden = [absent | alike, absent.expand(-1, batch, -1)]
    if mix is not None:
        partners = draw_partners(series_bits, family, lengths, steps)
        keys.append(mix_series(z, partners, mix))
        unusable = ~partners.exist.T.unsqueeze(1).expand(-1, batch, -1)
        if core is not None:
            outside_label = core[partners.outside.T].unsqueeze(1)
            unusable = unusable | (labelled & (core.unsqueeze(1) == outside_label))
        hidden += [unusable, unusable]

    anchors = z[0].transpose(0, 1) / temperature  # [L, B, D]
    by_step = [_pairs(part.transpose(1, 2)) for part in keys]  # each [V - 1, L, 2B, D]
    logits = anchors @ torch.cat(by_step, 2).mT  # [V - 1, L, B, 4B]: p, q, then their mixes
    log_shares = (logits + _bias(torch.cat(hidden, 2), z)).log_softmax(-1)[..., batch : 2 * batch]
    if core is None:
        losses = -log_shares.diagonal(dim1=2, dim2=3)
    else:
        losses = -(log_shares + _bias(~alike, z)).logsumexp(-1)  # [V - 1, L, B]
    if lengths is None:
        return losses.sum() / (steps * batch)
    return losses.masked_fill(absent.squeeze(1), 0).sum() / lengths.sum().clamp_min(1)
