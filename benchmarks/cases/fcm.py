"""The fuzzy c-means ops, and one iteration of other libraries."""

import functools
import importlib.util
from collections.abc import Iterator

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor

from benchmarks.timing import Case, Rival, call, compiled
from fuzzyext import FuzzyCMeans, ops, reference


def cases(device: torch.device) -> Iterator[Case]:
    yield case("fcm_step", device, 1_000, 64, 8)
    yield case("fcm_step", device, 30_011, 37, 13, m=1.3)
    yield case("fcm_step", device, 100_000, 64, 10, rivals=device.type == "cpu")
    yield case("fcm_step", device, 1_000_000, 3, 8)
    yield case("fcm_step", device, 100_000, 128, 100)
    for size in ((100_000, 128, 100, 1), (50_000, 768, 256, 1), (200_000, 16, 1_000, 3)):
        yield from many_clusters(device, *size)
    if device.type == "cuda":
        yield case("fcm_step", device, 4_000_000, 64, 10)
    yield case("fcm_step", device, 200, 16, 5, problems=256)
    for op in ("fcm_memberships", "fcm_centers"):
        for backward in (False, True):
            yield case(op, device, 100_000, 64, 10, backward=backward)


def case(
    op: str,
    device: torch.device,
    n: int,
    d: int,
    k: int,
    *,
    m: float = 2.0,
    problems: int = 1,
    backward: bool = False,
    rivals: bool = False,
) -> Case:
    generator = torch.Generator().manual_seed(0)
    means = torch.randn(problems, k, d, generator=generator)
    x = means[:, torch.randint(k, (n,), generator=generator)]
    x = (x + torch.randn(x.shape, generator=generator)).squeeze(0).to(device)
    other = (means + 0.1 * torch.randn(means.shape, generator=generator)).squeeze(0).to(device)
    if op == "fcm_centers":
        other = reference.fcm_memberships(x, other, m)
    inputs = (x.requires_grad_(backward), other.requires_grad_(backward), m)
    exact = [tensor.detach().double().requires_grad_(backward) for tensor in (x, other)]

    # In matrix products of N x D x K, and in passes over the N x D and N x K arrays.
    products = 3 if backward else 2 if op == "fcm_step" else 1
    values = n * d if op == "fcm_step" else n * (d + k) * (3 if backward else 1)
    if backward and op == "fcm_memberships":
        values -= n * k  # the memberships need not be read again
    twin = getattr(reference, op)
    return Case(
        op,
        (f"{problems} × " if problems > 1 else "") + f"{n:,}×{d}, K={k}, m={m:g}",
        call(getattr(ops, op), *inputs, backward=backward),
        {
            "eager": call(twin, *inputs, backward=backward),
            "compiled": call(compiled(twin, device), *inputs, backward=backward),
            **(dict(other_libraries(x, other, m)) if rivals else {}),
        },
        flops=2 * products * problems * n * d * k,
        traffic=4 * problems * values,
        backward=backward,
        expected=call(twin, *exact, m, backward=backward),
    )


def many_clusters(device: torch.device, n: int, d: int, k: int, spread: float) -> Iterator[Case]:
    """A step on blobs: as k-means, at the m that "auto" picks, and at m = 2."""
    generator = torch.Generator().manual_seed(0)
    centers = spread * torch.randn(k, d, generator=generator)
    x = centers[torch.randint(k, (n,), generator=generator)]
    x, centers = (x + torch.randn(n, d, generator=generator)).to(device), centers.to(device)
    rivals = dict(kmeans_steps(x, centers)) if device.type == "cpu" else {}
    auto = FuzzyCMeans(k, random_state=0, device=device).fit(x[: 20 * k]).m_
    for m in dict.fromkeys([1.0, auto, 2.0]):
        yield Case(
            "fcm_step",
            f"{n:,}×{d}, K={k:,}, m={m:g}" + (" (auto)" if m == auto else "") + ", blobs",
            call(ops.fcm_step, x, centers, m),
            rivals,
            flops=2 * (1 if m == 1 else 2) * n * d * k,
            traffic=x.nbytes,
            expected=functools.partial(exact_step, x, centers, m),
            bits=16 if device.type == "cpu" else 32,
        )


def exact_step(x: Tensor, centers: Tensor, m: float) -> tuple[Tensor, Tensor]:
    parts = (reference.fcm_sums(part.double(), centers.double(), m) for part in x.split(10_000))
    sums, totals, objective = (sum(values) for values in zip(*parts, strict=True))
    return sums / totals[:, None], objective


def kmeans_steps(x: Tensor, centers: Tensor) -> Iterator[tuple[str, Rival]]:
    """One k-means iteration of scikit-learn and of faiss, free of their checks and their start."""
    # With half of the centres crowded among the others, k-means is still moving when it is stopped.
    points, (k, d), steps = x.numpy(), centers.shape, 5
    start = x[reference.fcm_distances(x, centers).argmin(1) < max(k // 2, 1)][:k]
    moved = start
    for _ in range(steps):  # the libraries place empty clusters anew, so objectives are compared
        moved, expected = ops.fcm_step(x, moved, 1)

    def scikit_learn(steps: int) -> float:
        model = KMeans(k, init=start.numpy(), n_init=1, max_iter=steps, tol=0).fit(points)
        assert model.n_iter_ == steps
        return model.inertia_

    def faiss(steps: int) -> float:
        options = {"niter": steps, "min_points_per_centroid": 1, "max_points_per_centroid": len(x)}
        model = importlib.import_module("faiss").Kmeans(d, k, **options)
        model.train(points, init_centroids=start.numpy())
        assert len(model.obj) == steps
        return model.obj[-1]

    runs = {"KMeans": scikit_learn} | (
        {"faiss": faiss} if importlib.util.find_spec("faiss") else {}
    )
    for name, run in runs.items():
        whole, first = functools.partial(run, steps), functools.partial(run, 1)
        yield name, Rival(whole, lambda: expected, first, steps - 1, tolerance=0.1)


def other_libraries(x: Tensor, centers: Tensor, m: float) -> Iterator[tuple[str, Rival]]:
    """Each is timed for one iteration, free of its checks and its start."""
    points = x.numpy()

    def iterated(start: Tensor, m: float, steps: int) -> Tensor:
        for _ in range(steps):
            start, _ = reference.fcm_step(x.double(), start.double(), m)
        return start

    yield from kmeans_steps(x, centers)

    memberships = reference.fcm_memberships(x, centers, m).numpy()
    if importlib.util.find_spec("skfuzzy"):
        from skfuzzy.cluster import cmeans

        def skfuzzy(steps: int) -> np.ndarray:
            found = cmeans(points.T, len(centers), m, 0, steps, init=memberships.T)
            assert found[5] == steps
            return found[0]

        yield (
            "scikit-fuzzy",
            Rival(lambda: skfuzzy(4), lambda: iterated(centers, m, 4), lambda: skfuzzy(1), 3),
        )
    else:
        print("Left out: scikit-fuzzy is not installed")

    if importlib.util.find_spec("fcmeans"):
        from fcmeans import FCM

        model = FCM(n_clusters=len(centers), m=m, max_iter=1, random_state=0)
        model.fit(points[:100])

        def fuzzy_c_means() -> (
            np.ndarray
        ):  # its fit takes no start, so this is the body of its loop
            model._centers = FCM._next_centers(points, memberships, m)
            return model.soft_predict(points)

        yield (
            "fuzzy-c-means",
            Rival(
                fuzzy_c_means,
                lambda: reference.fcm_memberships(x.double(), iterated(centers, m, 1), m),
            ),
        )
    else:
        print("Left out: fuzzy-c-means (it pins an old NumPy: install it with pip --no-deps)")
