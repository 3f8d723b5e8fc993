"""Read NumPy's .npy and .npz files, which never runs code from them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fuzzyext import axes
from fuzzyext.readers.cells import without_sentinels
from fuzzyext.readers.plan import Options, Plan
from fuzzyext.readers.samples import Samples, listed

SUFFIXES = (".npy", ".npz")


def read_array(path: Path, given: Options, earlier: Plan, ranks: tuple, shapes: str) -> Samples:
    """A .npy file is mapped, not loaded. In a .npz file, `id` and `label` name other arrays."""
    given.refuse(["time", "layout", "columns", "ignore", "keep", "header"], "an array")
    with path.open("rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("not a NumPy file")
    loaded, plan = np.load(path, mmap_mode="r", allow_pickle=False), earlier.with_options(given)
    arrays = {"data": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    roles = {"id": plan.id and plan.id[0], "label": plan.label}
    for name in {plan.array, *roles.values()} - {None, *arrays}:
        raise ValueError(f"there is no array `{name}`; the arrays are {listed(arrays)}")
    others = [name for name in arrays if name not in roles.values()]
    found = [name for name in others if arrays[name].ndim > 1] or others
    found = [name for name in (plan.array, earlier.array) if name in arrays][:1] or found
    if len(found) != 1:
        raise ValueError(f"pick the data among the arrays {listed(arrays)} with --array")
    if (data := arrays[found[0]]).dtype.kind not in "biuf":
        raise ValueError(f"expected an array of real numbers, not of {data.dtype}")
    if data.ndim not in ranks or data.size == 0:
        raise ValueError(f"expected an array of shape {shapes}, not {list(data.shape)}")
    samples = Samples(without_sentinels(data, plan.na_values), range(1, len(data) + 1), plan=plan)
    for name in (name for name in roles.values() if name and arrays[name].size != len(data)):
        raise ValueError(f"`{name}` must hold one value for each of {len(data):,} samples")
    if plan.id:
        samples.ids, samples.id_name = arrays[plan.id[0]].ravel().astype(str).tolist(), plan.id[0]
    samples.labels = arrays[plan.label].ravel().astype(str) if plan.label else None
    if unused := [name for name in others if name != found[0]]:
        samples.notes.append(f"Read the array `{found[0]}`, and not {listed(unused)}.")
    return samples


def read_series(path: Path, given: Options, earlier: Plan) -> Samples:
    samples = read_array(path, given, earlier, (1, 2, 3), "[N, T] or [N, C, T]")
    if (data := samples.data).ndim < 3:
        data = data.reshape(-1, 1, data.shape[-1])
        return replace(samples, data=data, ids=samples.ids[: len(data)])
    is_last = axes.series_channels_last([data.shape[1:]], earlier.n_channels)
    if is_last is None and not given.channel_axis:
        raise ValueError(
            "an array [N, C, T] would have {1:,} channels of {2:,} steps; pass --channel-axis last "
            "if it is [N, T, C], or --channel-axis first".format(*data.shape)
        )
    axis = given.channel_axis or ("last" if is_last else "first")
    samples.plan = replace(samples.plan, channel_axis=axis)
    return replace(samples, data=data.swapaxes(1, 2) if axis == "last" else data)
