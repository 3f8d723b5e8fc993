"""A pretend CUDA device. It computes on the CPU, and keeps to CUDA's rules.

    with PretendGPU() as gpu:
        FCACC(3).fit(X)  # takes the GPU's path
    print(gpu.waits, gpu.graphs)

It raises where a card would: on mixed devices, on NumPy views of its memory, on a CPU generator,
and on a wait during a capture. It also refuses what would be slow or unrepeatable there. A graph
replays the captured ops on the captured memory. Products round as TF32 when torch is told so.

It serves the thread that enters it, and has no CUDA autocast, NCCL or second card.
"""

import contextlib
import sys
from typing import Any, NamedTuple
from unittest import mock

import torch
import torch._dynamo  # the first dispatch would import it, with the modes on
from torch import Tensor
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

from fuzzyext import backend

CUDA = torch.device("cuda", 0)
GROUPING = "_group_tensors_by_device_and_dtype"
_group_in_cpp = getattr(Optimizer, GROUPING)

# The host needs the result of these, or its size, or a solver's status.
WAITING = {
    *("_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_unique2"),
    *("unique_dim", "unique_consecutive", "_linalg_check_errors", "_linalg_eigh", "_linalg_svd"),
}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
ACROSS_DEVICES = {"copy_", "set_", "is_same_size", "_has_compatible_shallow_copy_type"}
PRODUCTS = {"mm", "bmm", "addmm", "baddbmm"}
COMPILED_AT_RUN_TIME = {"special_ndtri", "special_erfcx", "special_entr", "erfinv", "lgamma"}
NOT_DETERMINISTIC = {
    *("median.dim", "nanmedian.dim", "histc.default", "grid_sampler_2d_backward.default"),
    *("_adaptive_avg_pool2d_backward.default", "adaptive_max_pool2d_backward.default"),
}


class Call(NamedTuple):
    op: Any
    args: Any
    kwargs: dict[str, Any]
    results: list[Tensor]


class PretendGPU(contextlib.ExitStack):
    """With ``tried=False``, fuzzyext checks its kernels at their first use, as on a new card."""

    def __init__(self, tried: bool = True) -> None:
        super().__init__()
        self.tried = tried
        self.waits: list[str] = []  # each as "file:line what"
        self.graphs: list[Graph] = []
        self.streams = 0
        self.capturing: Graph | None = None
        self.is_default = False  # whether an op with no tensor arguments runs on the device

    def __enter__(self) -> "PretendGPU":
        cuda = {
            "is_available": lambda: True,
            "device_count": lambda: 1,
            "current_device": lambda: 0,
            "get_device_capability": lambda *_: (9, 0),
            "get_device_name": lambda *_: "pretend GPU",
            "is_bf16_supported": lambda *_, **__: True,
            "is_current_stream_capturing": lambda: self.capturing is not None,
            "mem_get_info": lambda *_: (2**33, 2**34),
            "synchronize": lambda *_: self.wait("synchronize"),
            "device": contextlib.nullcontext,
            "stream": contextlib.nullcontext,
            "current_stream": lambda *_: Stream(),
            "Stream": self._new_stream,
            "CUDAGraph": Graph,
            "graph": self._capture,
        }
        own = {
            "_has_kernels_for": lambda *_: True,
            "_faults": {CUDA: None} if self.tried else {},
            "_warned": set(),
        }
        self.enter_context(mock.patch.multiple(torch.cuda, **cuda))
        self.enter_context(mock.patch.multiple(backend, **own))
        self.enter_context(mock.patch("fuzzyext.deep.replay._idle_streams", {}))
        self.enter_context(mock.patch.object(Optimizer, GROUPING, staticmethod(_grouped)))
        self.enter_context(_Placement(self))
        self.enter_context(_Rules(self))
        return self

    def wait(self, what: str) -> None:
        if self.capturing:
            raise RuntimeError(f"{what}: operation not permitted when stream is capturing")
        frame = sys._getframe()
        while frame.f_back and not frame.f_globals["__name__"].startswith("fuzzyext"):
            frame = frame.f_back
        self.waits.append(f"{frame.f_globals['__name__']}:{frame.f_lineno} {what}")

    def _new_stream(self, *_: Any) -> "Stream":
        self.streams += 1
        return Stream()

    @contextlib.contextmanager
    def _capture(self, graph: "Graph", **_: Any) -> Any:
        self.wait("capture")
        self.capturing = graph
        try:
            yield
            self.graphs.append(graph)
        finally:
            self.capturing = None
            graph.undo()


class Stream:
    def wait_stream(self, other: "Stream") -> None:
        pass


class Graph:
    """A capture runs the ops, for the shapes of their results, and then undoes their writes."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.overwritten: list[tuple[Tensor, Tensor]] = []
        self.replays = 0

    def record(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        for parameter, value in zip(op._schema.arguments, args, strict=False):
            is_written = parameter.alias_info and parameter.alias_info.is_write
            if is_written or parameter.name.startswith("running_"):  # batch norm does not say so
                self.overwritten += [(x.data, x.clone()) for x in _tensors(value) if is_on_gpu(x)]
        # What lies on the host is baked in.
        held = tree_map_only(
            Tensor, lambda x: x.data if is_on_gpu(x) else x.clone(), (args, kwargs)
        )
        result = op(*args, **kwargs)
        self.calls.append(Call(op, *held, [x.data for x in _tensors(result)]))
        return result

    def undo(self) -> None:
        with _on_host():
            while self.overwritten:
                memory, before = self.overwritten.pop()
                memory.copy_(before)

    def replay(self) -> None:
        self.replays += 1
        with _on_host():
            for op, args, kwargs, results in self.calls:
                for memory, value in zip(results, _tensors(op(*args, **kwargs)), strict=True):
                    if memory.data_ptr() != value.data_ptr():
                        memory.copy_(value)

    def reset(self) -> None:
        pass


class _Placement(TorchFunctionMode):
    """Takes "cuda" out of each call, and marks the memory that is meant to be there."""

    def __init__(self, gpu: PretendGPU) -> None:
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            field = getattr(func.__self__, "__name__", "")
            return answers[field] if field in answers and is_on_gpu(args[0]) else func(*args)
        if name in ("__set__", "device", "_parse_to"):
            return func(*args, **kwargs)
        if name == "pin_memory":
            return _marked(args[0].clone(), "pinned")
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, *args, **kwargs)

        given = any(map(is_on_gpu, _tensors([*args, *kwargs.values()])))
        if given and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        wanted = given if kwargs.get("device") is None else _is_cuda(kwargs["device"])
        if wanted and isinstance(kwargs.get("generator"), torch.Generator):
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if kwargs.get("device") is not None:
            kwargs = kwargs | {"device": "cpu" if wanted else kwargs["device"]}
        if given and name == "tolist":
            self.gpu.wait(name)
        before, self.gpu.is_default = self.gpu.is_default, wanted
        try:
            result = func(*args, **kwargs)
        finally:
            self.gpu.is_default = before
        if name in ("tensor", "as_tensor", "new_tensor") and wanted and result is not args[0]:
            self.gpu.wait("copy to the device")
            return _marked(result.clone())
        return _marked(result) if given and name == "__deepcopy__" else result

    def _moved(self, name, x, *args, **kwargs):
        wanted = is_on_gpu(x) if name == "to" else name == "cuda"
        target = kwargs.pop("device", None)
        if args and isinstance(args[0], str | torch.device | Tensor | None):
            target, *args = args
        if isinstance(target, Tensor):
            wanted, args = is_on_gpu(target), [target.dtype, *args]
        elif target is not None:
            wanted = _is_cuda(target)
        if wanted == is_on_gpu(x):
            return x.to("cpu", *args, **kwargs)
        if self.gpu.capturing or not (_place(x) == "pinned" and kwargs.get("non_blocking")):
            self.gpu.wait("copy to the device" if wanted else "copy to the host")
        return _marked(x.to("cpu", *args, **kwargs).clone(), "gpu" if wanted else "host")


class _Rules(TorchDispatchMode):
    """Checks each op on the device, and passes the mark on to its results."""

    def __init__(self, gpu: PretendGPU) -> None:
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = _tensors([*args, *kwargs.values()])
        if not (any(map(is_on_gpu, given)) if given else self.gpu.is_default):
            return op(*args, **kwargs)
        # Without autograd, as in inference mode, composite ops arrive whole.
        if op.namespace == "aten" and op.has_kernel_for_dispatch_key("CompositeImplicitAutograd"):
            with self:
                return op.decompose(*args, **kwargs)
        name = op.overloadpacket.__name__
        self._check_devices(op, name, args, given)
        self._check_op(op, name)
        if name in PRODUCTS and torch.backends.cuda.matmul.fp32_precision == "tf32":
            args = (*args[:-2], *map(_as_tf32, args[-2:]))
        graph = self.gpu.capturing
        is_work = not (op.is_view or torch.Tag.inplace_view in op.tags or name == "_unsafe_view")
        result = graph.record(op, args, kwargs) if graph and is_work else op(*args, **kwargs)
        inputs = {id(_memory(x)) for x in given}
        for x in _tensors(result):
            if id(_memory(x)) not in inputs:
                _marked(x)
        return result

    def _check_devices(self, op, name, args, given):
        # torch's own ops take a scalar from the host, but do not write to one.
        strays = [x for x in given if not is_on_gpu(x) and (x.ndim or op.namespace != "aten")]
        if name.endswith("_") and isinstance(args[0], Tensor) and not is_on_gpu(args[0]):
            strays.append(args[0])
        if name in INDEXING and is_on_gpu(args[0]):
            indices = _tensors(args[1])
            strays = [x for x in strays if not any(x is index for index in indices)]
            if any(index.dtype == torch.bool or not is_on_gpu(index) for index in indices):
                self.gpu.wait("index")
        if name == "copy_" and is_on_gpu(args[0]) != is_on_gpu(args[1]):
            self.gpu.wait("copy")
        if strays and name not in ACROSS_DEVICES:
            raise RuntimeError(f"{op}: expected all tensors on one device, found cuda:0 and cpu")

    def _check_op(self, op, name):
        if name in WAITING:
            self.gpu.wait(name)
        if name in COMPILED_AT_RUN_TIME:
            raise RuntimeError(f"{op} is compiled at run time on CUDA")
        if op.__name__ in NOT_DETERMINISTIC and torch.are_deterministic_algorithms_enabled():
            raise RuntimeError(f"{op} does not have a deterministic implementation on CUDA")
        if name == "convolution_backward" and not torch.backends.cudnn.deterministic:
            raise RuntimeError(f"{op} is not repeatable without cuDNN's deterministic flag")


def is_on_gpu(x: Tensor) -> bool:
    return _place(x) == "gpu"


def _place(x: Tensor) -> str:
    return getattr(_memory(x), "pretended_place", "host")


def _memory(x: Tensor) -> torch.UntypedStorage:
    with torch._C.DisableTorchFunction():
        return x.untyped_storage()


def _marked(x: Tensor, place: str = "gpu") -> Tensor:
    _memory(x).pretended_place = place
    return x


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [x for item in value for x in _tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def _is_cuda(device: Any) -> bool:
    return str(device).startswith("cuda")


def _grouped(lists: Any, with_indices: bool = False) -> Any:
    """The optimisers sort tensors by device in C++, which sees only the CPU."""
    groups = _group_in_cpp(lists, with_indices).items()
    return {(found[0][0][0].device, dtype): found for (_, dtype), found in groups}


def _as_tf32(x: Tensor) -> Tensor:
    if x.dtype != torch.float32:
        return x
    rounded = (x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF
    return _marked(rounded.view(torch.float32))


@contextlib.contextmanager
def _on_host() -> Any:
    with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.no_grad():
        yield
