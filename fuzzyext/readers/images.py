"""Read a folder of images, shrinking each as it is decoded."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from tqdm import tqdm

from fuzzyext.readers import arrays
from fuzzyext.readers.files import reading
from fuzzyext.readers.plan import Options, Plan
from fuzzyext.readers.samples import Samples, counted, listed
from fuzzyext.shades import Shades, are_photos, plain, thinned, with_channels

BACKBONE_SIZE, SCRATCH_SIZE = 256, 64
PROBE_FILES = 64

# Formats that Pillow cannot open unaided are here too, so that they are reported.
_SUFFIX = re.compile(
    r"(?i)\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|avif|p[bgnp]m|jp2|tga"
    r"|hei[cf]|jxl|dng|cr2|nef|arw)"
)
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def read_images(
    path: str | os.PathLike[str],
    *,
    size: int | Literal["auto"] = 224,
    crop: bool = False,
    label: str | None = None,
    id: str | None = None,
    array: str | None = None,
    like: dict[str, Any] | None = None,
    shard: tuple[int, int] = (0, 1),
    verbose: bool = False,
) -> Samples:
    """Read the images in a folder and its subfolders as uint8 [N, C, H, W].

    Each is turned upright, laid on white if it is transparent, and resized to the folder's median
    shape. C is 1 if all are grey. Files that cannot be read are listed in ``skipped``.

    Parameters
    ----------
    path : path
        A folder, one image, or an npy or npz file, whose array is returned as it is.
    size : int or "auto", default=224
        Images are shrunk until they have at most ``size * size`` pixels. "auto" takes 256 and
        ``crop`` for colour photos, which DAFC gives to a backbone, and otherwise 64.
    crop : bool, default=False
        Keep only each image's central square, undistorted, as pretrained backbones expect.
    label : str, optional
        "folder" takes each image's subfolder as its known class. In an npz file, an array's name.
    id, array : str, optional
        In an npz file, the arrays that hold the ids and the images.
    like : dict, optional
        The ``settings`` of an earlier read, to get the same shape and channels.
    shard : (int, int), default=(0, 1)
        Of a folder, read only this one of so many consecutive parts, which may be empty.
    verbose : bool, default=False
        Show a progress bar on stderr.

    Examples
    --------
    >>> import tempfile
    >>> from PIL import Image
    >>> from fuzzyext.readers import read_images
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Image.new("RGB", (800, 200), "red").save(f"{folder}/red.png")
    ...     read_images(folder, size=32).data.shape
    (1, 3, 16, 64)
    """
    with reading(path, folder_allowed=True) as root:
        if root.suffix.lower() in arrays.SUFFIXES and root.is_file():
            options = Options(id=id, label=label, array=array)
            samples = arrays.read_array(root, options, Plan(), (3, 4), "[N, H, W] or [N, C, H, W]")
            samples.summary = f"{counted(len(samples), 'image')} of {list(samples.data.shape[1:])}"
            return samples
        if label not in (None, "folder"):
            raise ValueError("for a folder of images, --label can only be `folder`")
        if size != "auto" and size < 1:
            raise ValueError(f"the size must be at least 1, not {size}")
        files, others = _list_files(root)
        if not files:
            raise ValueError("found no image files")
        base, settings = root if root.is_dir() else root.parent, dict(like or {})
        if "shape" not in settings:
            side, crop = _sizing(files, base) if size == "auto" else (size, crop)
            settings["shape"] = _working_shape(files, side, settings.get("crop", crop))
        settings = {"crop": crop} | _with_scale(settings, _some(files))
        rank, n_shards = shard if root.is_dir() else (0, 1)
        files = files[len(files) * rank // n_shards : len(files) * (rank + 1) // n_shards]
        samples = _decode_all(files, base, settings, verbose)
        if not len(samples) and n_shards == 1:
            raise ValueError("no image could be read; {}: {}".format(*samples.skipped[0]))
    if label:
        folders = [Path(name).parent.as_posix() for name in samples.ids]
        samples.labels = np.array(["" if name == "." else name for name in folders], dtype=object)
    for fill in settings.get("shades", {}).get("fills", []):
        samples.notes.append(f"Pixels of {fill:g} count as missing.")
    if others:
        samples.notes.append(f"Not images: {listed((file.name for file in others), 3)}.")
    _, channels, height, width = samples.data.shape
    colour = "grey" if channels == 1 else "colour"
    samples.summary = f"{counted(len(samples), colour + ' image')}, at {width} x {height} pixels"
    return samples


def _list_files(root: Path) -> tuple[list[Path], list[Path]]:
    found, visited = [] if root.is_dir() else [root], set()
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_raise_unless_file):
        visited.add(os.path.realpath(folder))
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith((".", "__MACOSX"))
            and os.path.realpath(Path(folder, name)) not in visited
        )
        found += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
    images = [file for file in found if _SUFFIX.fullmatch(file.suffix)]
    return images, [file for file in found if not _SUFFIX.fullmatch(file.suffix)]


def _raise_unless_file(error: OSError) -> None:
    if not isinstance(error, NotADirectoryError):
        raise error


def _sizing(files: list[Path], base: Path) -> tuple[int, bool]:
    """The size and the crop that suit ``DAFC(backbone="auto")``, judged from some of the files."""
    files = _some(files)
    like = {"shape": _working_shape(files, BACKBONE_SIZE, True), "crop": True}
    images = list(_decode_all(files, base, _with_scale(like, files), False).data)
    photos = bool(images) and are_photos(images, Shades.measure(images))
    return (BACKBONE_SIZE, True) if photos else (SCRATCH_SIZE, False)


def _some(files: list[Path]) -> list[Path]:
    """A fixed random sample. Even steps could fall in step with a pattern in the names."""
    return [files[i] for i in np.random.default_rng(0).permutation(len(files))[:PROBE_FILES]]


def _with_scale(settings: dict[str, Any], files: list[Path]) -> dict[str, Any]:
    """Add the one scale that takes any images of more than 8 bits to bytes, or check it."""
    deep = []
    for file in files:
        with suppress(*_DECODING_ERRORS), Image.open(file) as image:
            if image.mode.startswith(("I", "F")):
                deep.append(thinned(_deep_pixels(image)).copy())
    if "white" in settings:  # as a model of format 1 has it
        return settings | {"shades": Shades([0.0], [settings["white"]], [], "integer")._asdict()}
    if deep and "shades" not in settings:
        return settings | {"shades": Shades.measure(deep).nominal()._asdict()}
    if deep:
        Shades(**settings["shades"]).check(deep)
    return settings


def _deep_pixels(image: Image.Image) -> np.ndarray:
    pixels = np.asarray(plain(image))[None]
    return np.where(np.isinf(pixels), np.nan, pixels) if image.mode == "F" else pixels


def _decode_all(files: list[Path], base: Path, like: dict[str, Any], verbose: bool) -> Samples:
    height, width = like["shape"]
    data = np.empty((len(files), 3, height, width), dtype=np.uint8)
    ids: list[str] = []
    skipped = []
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        decoded = pool.map(partial(_decode, like=like), files)
        bar = tqdm(decoded, "Reading", len(files), leave=False, unit="image", disable=not verbose)
        for file, pixels in zip(files, bar, strict=True):
            name = os.fsencode(file.relative_to(base).as_posix()).decode(errors="replace")
            if isinstance(pixels, str):
                skipped.append((name, pixels))
            else:
                data[len(ids)] = pixels
                ids.append(name)
    finally:
        pool.shutdown(cancel_futures=True)
    data = data[: len(ids)]

    all_grey = all((image == image[0]).all() for image in data)
    channels = like.get("channels") or (1 if all_grey else 3)
    if channels == 1:
        for image in [] if all_grey else data:
            image[:1] = with_channels(image, 1).round()
        data = data[:, :1].copy()
    settings = like | {"shape": [height, width], "channels": channels}
    return Samples(data, ids, id_name="file", skipped=skipped, settings=settings)


def _working_shape(files: list[Path], size: int, crop: bool) -> tuple[int, int]:
    """The median height and width of some of the images, shrunk to the bound on pixels."""
    shapes = []
    for file in files[:: len(files) // 200 + 1]:
        try:
            with Image.open(file) as image:
                on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                shapes.append(image.size if on_its_side else image.size[::-1])
        except _DECODING_ERRORS:
            continue  # reported when it is decoded
    if crop:
        shapes = [(min(shape), min(shape)) for shape in shapes]
    shape = np.median(shapes or [(size, size)], axis=0)
    height, width = (shape * min(1, size / np.sqrt(shape.prod()))).round().clip(1)
    return int(height), int(width)


def _decode(file: Path, like: dict[str, Any]) -> np.ndarray | str:
    """Give uint8 [1 or 3, H, W], or the reason for failing."""
    size = tuple(like["shape"][::-1])
    try:
        with Image.open(file) as opened:
            opened.draft(None, (max(size), max(size)))  # a JPEG is then decoded at down to 1/8
            ImageOps.exif_transpose(opened, in_place=True)
            image = plain(opened)
        if image.mode in ("I", "F"):  # scaled before it shrinks, which would smear a wild pixel
            pixels = _deep_pixels(image)
            shades = (
                Shades(**like["shades"]) if "shades" in like else Shades.measure([pixels]).nominal()
            )
            image = Image.fromarray(shades.bytes(pixels)[0])
        left, top = ((side - min(image.size)) / 2 if like["crop"] else 0 for side in image.size)
        box = (left, top, image.width - left, image.height - top)
        image = image.resize(size, Image.Resampling.BILINEAR, box, reducing_gap=3.0)
    except UnidentifiedImageError:
        return "not an image in a format that can be read"
    except _DECODING_ERRORS as error:
        return getattr(error, "strerror", None) or str(error)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
