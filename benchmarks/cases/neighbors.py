"""The neighbour search, beside a matrix product with ``topk`` and faiss's exact search."""

import importlib.util
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.timing import Case, call
from fuzzyext import ops, reference


def cases(device: torch.device) -> Iterator[Case]:
    yield case(device, 300, 256, 21)
    yield case(device, 2_251, 64, 21)
    yield case(device, 2_251, 320, 301)
    yield case(device, 10_000, 256, 21)
    yield case(device, 20_000, 256, 1, points=500)


def embedding(n: int, d: int) -> Tensor:
    """Rows of unit length in 20 overlapping groups, with columns of falling variance."""
    generator = torch.Generator().manual_seed(0)
    groups = torch.randn(20, d, generator=generator)[torch.arange(n) % 20]
    return F.normalize(
        (groups + torch.randn(n, d, generator=generator)) / torch.arange(2, d + 2) ** 0.5
    )


def product_and_topk(queries: Tensor, points: Tensor, k: int) -> Tensor:
    norms, found = points.square().sum(1), []
    for block in queries.split(max((2**26 if points.is_cuda else 2**22) // len(points), 1)):
        nearest = torch.addmm(norms, block, points.T, alpha=-2).topk(k, largest=False)
        found.append(nearest.values + block.square().sum(1, keepdim=True))
    return torch.cat(found)


def case(device: torch.device, n: int, d: int, k: int, points: int | None = None) -> Case:
    queries = embedding(n + (points or 0), d).to(device)
    queries, others = queries[:n], queries[n:] if points else queries
    baselines = {
        "eager": lambda: reference.nearest_neighbors(queries, others, k)[0],
        "product + topk": call(product_and_topk, queries, others, k),
    }
    if device.type == "cpu" and importlib.util.find_spec("faiss"):
        import faiss

        baselines["faiss"] = lambda: faiss.knn(queries.numpy(), others.numpy(), k)[0]
    return Case(
        "nearest_neighbors",
        f"{n:,}×{d} among {f'{points:,}' if points else 'themselves'}, k={k}",
        lambda: ops.nearest_neighbors(queries, others, k)[0],
        baselines,
        flops=(2 if points else 1) * n * len(others) * d,
        traffic=queries.nbytes + 12 * n * k,
        bits=8,
    )
