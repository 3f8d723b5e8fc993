"""Read a folder of images, shrinking each as it is decoded."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from tqdm import tqdm

from fuzzyext.readers import arrays
from fuzzyext.readers.files import reading
from fuzzyext.readers.plan import Options, Plan
from fuzzyext.readers.samples import Samples, counted, listed

# Formats that Pillow cannot open unaided are here too, so that they are reported.
_SUFFIX = re.compile(
    r"(?i)\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|avif|p[bgnp]m|jp2|tga"
    r"|hei[cf]|jxl|dng|cr2|nef|arw)"
)
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def read_images(
    path: str | os.PathLike[str],
    *,
    size: int = 224,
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
    size : int, default=224
        Images are shrunk until they have at most ``size * size`` pixels.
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
        if size < 1:
            raise ValueError(f"the size must be at least 1, not {size}")
        files, others = _list_files(root)
        if not files:
            raise ValueError("found no image files")
        settings = {"crop": crop} | (like or {})
        settings["shape"] = settings.get("shape") or _working_shape(files, size, settings["crop"])
        rank, n_shards = shard if root.is_dir() else (0, 1)
        files = files[len(files) * rank // n_shards : len(files) * (rank + 1) // n_shards]
        base = root if root.is_dir() else root.parent
        samples = _decode_all(files, base, settings, verbose)
        if not len(samples) and n_shards == 1:
            raise ValueError("no image could be read; {}: {}".format(*samples.skipped[0]))
    if label:
        folders = [Path(name).parent.as_posix() for name in samples.ids]
        samples.labels = np.array(["" if name == "." else name for name in folders], dtype=object)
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


def _decode_all(files: list[Path], base: Path, like: dict[str, Any], verbose: bool) -> Samples:
    height, width = like["shape"]
    data = np.empty((len(files), 3, height, width), dtype=np.uint8)
    ids: list[str] = []
    skipped, deep = [], {}
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        decoded = pool.map(partial(_decode, size=(width, height), crop=like["crop"]), files)
        bar = tqdm(decoded, "Reading", len(files), leave=False, unit="image", disable=not verbose)
        for file, pixels in zip(files, bar, strict=True):
            name = os.fsencode(file.relative_to(base).as_posix()).decode(errors="replace")
            if isinstance(pixels, str):
                skipped.append((name, pixels))
                continue
            if pixels.dtype == np.uint8:
                data[len(ids)] = pixels.transpose(2, 0, 1)
            else:
                deep[len(ids)] = pixels
            ids.append(name)
    finally:
        pool.shutdown(cancel_futures=True)
    data = data[: len(ids)]

    # Images of more than 8 bits share one scale: that of the bits which the brightest one uses.
    brightest = max((float(pixels.max()) for pixels in deep.values()), default=0.0)
    own_white = 1.0 if brightest <= 1 else 2 ** np.ceil(np.log2(brightest + 1)) - 1
    white = like.get("white") or float(own_white)
    for i, pixels in deep.items():
        data[i] = (pixels * (255 / white)).clip(0, 255).round()

    all_grey = all((image == image[0]).all() for image in data)
    channels = like.get("channels") or (1 if all_grey else 3)
    if channels == 1:
        for image in [] if all_grey else data:
            image[0] = Image.fromarray(image.transpose(1, 2, 0)).convert("L")
        data = data[:, :1].copy()
    settings = like | {"shape": [height, width], "channels": channels}
    if deep:
        settings["white"] = white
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


def _decode(file: Path, size: tuple[int, int], crop: bool) -> np.ndarray | str:
    """Give uint8 [H, W, 3], float32 [H, W] for more than 8 bits, or the reason for failing."""
    try:
        with Image.open(file) as opened:
            opened.draft(None, (max(size), max(size)))  # a JPEG is then decoded at down to 1/8
            ImageOps.exif_transpose(opened, in_place=True)
            if opened.mode.startswith(("I", "F")):
                image = opened.convert("F")
            else:
                image = opened.convert("RGBA" if opened.has_transparency_data else "RGB")
        left, top = ((side - min(image.size)) / 2 if crop else 0 for side in image.size)
        box = (left, top, image.width - left, image.height - top)
        image = image.resize(size, Image.Resampling.BILINEAR, box, reducing_gap=3.0)
    except UnidentifiedImageError:
        return "not an image in a format that can be read"
    except _DECODING_ERRORS as error:
        return getattr(error, "strerror", None) or str(error)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", size, "white"), image).convert("RGB")
    return np.nan_to_num(np.asarray(image))
