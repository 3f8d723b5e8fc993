"""The model file: one safetensors file whose header holds a versioned JSON tree.

Arrays and tensors are stored beside the tree, which refers to them by name. Opening a file
parses JSON and copies numbers; it never unpickles, and imports nothing that the file names.
"""

import errno
import json
import os
import secrets
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

import fuzzyext

FORMAT_VERSION = 1
HEADER_KEY = "fuzzyext"
ESTIMATORS = ("FuzzyCMeans", "FCACC", "DAFC")


def load(path: str | os.PathLike[str], *, device: Any = None, backbone: Any = None) -> Any:
    """Open a model that ``model.save(path)`` wrote.

    Parameters
    ----------
    path : str or path
    device : str, optional
        Where the model will run. By default where it was fitted, if this machine has that device.
    backbone : torch.nn.Module, optional
        The custom backbone that a DAFC model was fitted with. A named one is in the file.

    Returns
    -------
    FuzzyCMeans, FCACC or DAFC

    Raises
    ------
    ValueError
        If the file is cut short, damaged, not a fuzzyext model, or from a newer version.
    """
    tree = read(path)
    if not isinstance(tree, dict) or tree.get("estimator") not in ESTIMATORS:
        raise ValueError(f"{path} is not a fuzzyext model; it may be a checkpoint")
    model = getattr(fuzzyext, tree["estimator"])()
    settings, fitted = tree["settings"], tree["fitted"]
    if unknown := sorted(settings.keys() - model.get_params(deep=False).keys()):
        raise ValueError(f"{path} is from a newer fuzzyext: it has the settings {unknown}")
    if ("backbone" in tree["left_out"]) != (backbone is not None):
        raise ValueError(
            f"{path} was fitted with a custom backbone: pass it again as load(path, backbone=...)"
            if backbone is None
            else f"{path} was not fitted with a custom backbone, so load takes none"
        )
    model.set_params(**settings)
    vars(model).update(fitted)
    if backbone is not None:
        model.backbone = backbone
    if device is None:
        model._leave_absent_device()
    else:
        model.set_params(device=device)._device()
    return model


def write_model(
    path: str | os.PathLike[str], kind: type, settings: dict[str, Any], fitted: dict[str, Any]
) -> None:
    """Save an estimator. Settings that are code (a callback, a module) become their default."""
    code = (np.random.RandomState, np.random.Generator)
    left_out = [n for n, value in settings.items() if callable(value) or isinstance(value, code)]
    names = [parent.__name__ for parent in kind.__mro__ if parent.__name__ in ESTIMATORS]
    if not names:
        raise TypeError(f"only {', '.join(ESTIMATORS)} can be saved; got {kind.__name__}")
    settings = {name: value for name, value in settings.items() if name not in left_out}
    write(
        path, {"estimator": names[0], "settings": settings, "left_out": left_out, "fitted": fitted}
    )


def write(path: str | os.PathLike[str], tree: Any) -> None:
    """Store nested dicts, lists and tuples of arrays, tensors and plain values, atomically."""
    tensors: dict[str, Tensor] = {}
    text = json.dumps(_encode(tree, tensors))
    header = {
        "format": FORMAT_VERSION,
        "written_by": fuzzyext.__version__,
        "crc32": _checksum(text, tensors),
        "tree": text,
    }
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(target.parent))
    draft = target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.touch(exist_ok=False)
        mode = (target if target.is_file() else draft).stat().st_mode
        safetensors.torch.save_file(tensors, draft, {HEADER_KEY: json.dumps(header)})
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    except safetensors.SafetensorError as error:
        raise OSError(f"could not write {path}: {error}") from error
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Any:
    """Return the tree that :func:`write` stored, with its tensors on the CPU."""
    with open(path, "rb") as file:
        ours = HEADER_KEY.encode() in file.read(64)
    damaged = f"{path} is cut short or damaged"
    foreign = f"{path} is not a fuzzyext file"
    try:
        with safetensors.safe_open(path, "pt") as stored:
            metadata = stored.metadata() or {}
            names = stored.keys() if HEADER_KEY in metadata else []
            tensors = {name: stored.get_tensor(name).clone() for name in names}
    except safetensors.SafetensorError as error:
        raise ValueError(damaged if ours else f"{foreign}, or is cut short") from error
    if HEADER_KEY not in metadata:
        raise ValueError(foreign)
    try:
        header = json.loads(metadata[HEADER_KEY])
        newer = header["format"] > FORMAT_VERSION
        if not newer and header["crc32"] == _checksum(header["tree"], tensors):
            return _decode(json.loads(header["tree"]), tensors)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(damaged) from error
    if newer:
        raise ValueError(
            f"{path} is from a newer fuzzyext ({header.get('written_by')}, file format "
            f"{header['format']}); this one reads format {FORMAT_VERSION}. Upgrade fuzzyext"
        )
    raise ValueError(damaged)


def _checksum(text: str, tensors: dict[str, Tensor]) -> int:
    crc = zlib.crc32(text.encode())
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), crc)
        if tensor.numel():
            crc = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, crc)
    return crc


def _encode(value: Any, tensors: dict[str, Tensor]) -> Any:
    """Plain values and lists stand for themselves; anything else becomes ``{kind: content}``."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike | torch.device):
        return str(value)
    if isinstance(value, list):
        return [_encode(item, tensors) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), tensors)}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, dict):
        return {"dict": [_encode(list(pair), tensors) for pair in value.items()]}

    name = str(len(tensors))
    if isinstance(value, Tensor):
        tensors[name] = value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        return {"tensor": name}
    if not hasattr(value, "__array__"):
        raise TypeError(f"a model file cannot hold a value of type {type(value).__name__}")
    array = np.asarray(value)
    if array.dtype.kind in "OU":
        return {"objects": _encode(array.tolist(), tensors)}
    tensors[name] = torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))
    return {"array": name}


def _decode(node: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(node, list):
        return [_decode(item, tensors) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    builders: dict[str, Any] = {
        "tuple": tuple,
        "range": lambda bounds: range(*bounds),
        "dict": dict,
        "objects": lambda items: np.array(items, dtype=object),
        "tensor": lambda name: tensors[name],
        "array": lambda name: tensors[name].numpy(),
    }
    return builders[kind](_decode(content, tensors))
