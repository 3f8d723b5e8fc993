"""Read NumPy's .npy and .npz files, which never runs code from them."""

from pathlib import Path

import numpy as np

from fuzzyext.readers.cells import without_sentinels
from fuzzyext.readers.options import Options
from fuzzyext.readers.samples import Samples, listed

SUFFIXES = (".npy", ".npz")


def read_array(path: Path, options: Options, dimensions: tuple[int, ...], shapes: str) -> Samples:
    """A .npy file is mapped, not loaded. In a .npz file, `id` and `label` name other arrays."""
    with path.open("rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("not a NumPy file")
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        if options.id or options.label:
            raise ValueError("a .npy file has no ids or labels; --id and --label need a .npz file")
        samples = _checked(loaded, dimensions, shapes)
    else:
        with loaded:
            samples = _from_archive(dict(loaded), options, dimensions, shapes)
    samples.data = without_sentinels(samples.data, options.na_values)
    return samples


def inherited_options(options: Options, like: dict | None) -> Options:
    """The columns of an earlier table mean nothing in an array."""
    shared = ("na_values", "window", "fill_missing")
    return options.inherit({key: value for key, value in (like or {}).items() if key in shared})


def _checked(data: np.ndarray, dimensions: tuple[int, ...], shapes: str) -> Samples:
    if data.dtype.kind not in "biuf":
        raise ValueError(f"expected an array of real numbers, not of {data.dtype}")
    if data.ndim not in dimensions or data.size == 0:
        raise ValueError(f"expected an array of shape {shapes}, not {list(data.shape)}")
    return Samples(data, range(1, len(data) + 1))


def _from_archive(
    arrays: dict[str, np.ndarray], options: Options, dimensions: tuple[int, ...], shapes: str
) -> Samples:
    for name in (options.array, options.id, options.label):
        if name is not None and name not in arrays:
            raise ValueError(f"there is no array `{name}`; the arrays are {listed(arrays)}")
    others = [name for name in arrays if name not in (options.id, options.label)]
    candidates = [name for name in others if arrays[name].ndim > 1] or others
    if options.array is None and len(candidates) != 1:
        raise ValueError(f"pick the data among the arrays {listed(arrays)} with --array")
    chosen = options.array or candidates[0]
    samples = _checked(arrays[chosen], dimensions, shapes)

    def per_sample(name: str) -> np.ndarray:
        if arrays[name].shape not in ((len(samples),), (len(samples), 1)):
            raise ValueError(f"`{name}` must hold one value for each of {len(samples):,} samples")
        return arrays[name].ravel().astype(str)

    if options.id:
        samples.ids, samples.id_name = per_sample(options.id).tolist(), options.id
    if options.label:
        samples.labels = per_sample(options.label)
    if len(others) > 1:
        unused = (name for name in others if name != chosen)
        samples.notes.append(f"Read the array `{chosen}`, and not {listed(unused)}.")
    return samples
