"""Models and checkpoints on disk: one safetensors file whose header holds a versioned JSON tree.

Arrays and tensors are stored beside the tree, which refers to them by name. Opening a file
parses JSON and copies numbers; it never unpickles, and imports nothing that the file names.
"""

import json
import os
import zlib
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

import fuzzyext
from fuzzyext.modelfile.atomic import replacing

FORMAT_VERSION = 2
HEADER_KEY = "fuzzyext"


def write(path: str | os.PathLike[str], tree: Any) -> None:
    """Store nested dicts, lists and tuples of arrays, tensors and plain values, atomically.

    A named tuple is stored as a dict.
    """
    tensors: dict[str, Tensor] = {}
    text = json.dumps(_encode(tree, tensors))
    header = {
        "format": FORMAT_VERSION,
        "written_by": fuzzyext.__version__,
        "crc32": _checksum(text, tensors),
        "tree": text,
    }
    content = safetensors.torch.save(tensors, {HEADER_KEY: json.dumps(header)})
    with replacing(path) as file:
        file.write(content)


def read(path: str | os.PathLike[str]) -> tuple[Any, int]:
    """Return the tree that :func:`write` stored, with its tensors on the CPU, and its format."""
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
            return _decode(json.loads(header["tree"]), tensors), header["format"]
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
    if hasattr(value, "_asdict"):
        return _encode(value._asdict(), tensors)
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
