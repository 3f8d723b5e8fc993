"""The DAFC estimator."""

import math
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.utils._param_validation import Interval, StrOptions
from torch import Tensor, nn

from fuzzyext.columns import stack
from fuzzyext.deep.estimator import DeepClusterer
from fuzzyext.images import encoder, sources
from fuzzyext.images.augment import Augmenter
from fuzzyext.images.backbone import MAX_SIDE, Backbone
from fuzzyext.images.inputs import Images
from fuzzyext.images.learner import ImageLearner, Objective
from fuzzyext.images.networks import Network
from fuzzyext.images.precision import repeatable_convolutions
from fuzzyext.images.recipe import RECIPES, default_network, make_plan
from fuzzyext.records import moved

BLOCK = 1024  # images whose features go through the network together
_POSITIVE = Interval(Real, 0, None, closed="neither")
_WEIGHT = Interval(Real, 0, None, closed="left")


class DAFC(DeepClusterer):
    """Deep adaptive fuzzy clustering of images, from scratch or on pretrained features.

    A network learns to match two augmented copies of each image and to reconstruct it. Fuzzy
    c-means partitions the neighbour graph of its embedding. Joint rounds then train on the
    partition's confident pairs and its clustering loss, and partition again.

    ``X`` is an array or tensor [N, H, W], [N, C, H, W] or [N, H, W, C], a list of arrays or PIL
    images of any sizes, or a torchvision data set, whose labels are ignored. ``predict`` resizes
    images and converts between grey and RGB as needed.

    Parameters
    ----------
    n_clusters : int, "auto" or sequence of int, default=10
        The number of clusters, or the values to compare after pretraining.
    preset : {"default", "paper"}, default="default"
        "paper" takes the paper's layer sizes, dropout and optimiser.
    pretrain_steps, joint_steps : int, optional
        The length of each stage. By default they grow with N, up to a bound.
    backbone : str or torch.nn.Module, optional
        A frozen network whose features replace the pixels: the best choice for photos. The name
        of a torchvision or timm model downloads it. A module of your own gets floats in [0, 1]
        as [B, C, H, W].
    network : {"auto", "small", "residual"}, default="auto"
        The network to train from scratch. "auto" is "residual" for RGB images on a GPU.
    m : float or "auto", default="auto"
        The fuzzifier. "auto" takes the softest value, from 1.5 down, that keeps centres apart.
    epsilon : float, default=0.95
        Two images are a positive pair if the cosine of their memberships is above this.
    entropy_weight : float, default=0.5
        λ2, the weight of the adaptive entropy within the clustering loss.
    clustering_weight : float, default=1.0
        The weight of the clustering loss.
    reconstruction_weight, temperature, batch_size, learning_rate : optional
        By default they follow the network.
    augment : bool, default=True
        Whether the two copies of an image are altered at random.
    checkpoint : str or path, optional
        A file to save progress in. A rerun on the same data resumes from it.
    callback : callable, optional
        Called with a :class:`fuzzyext.deep.loop.Progress` as training goes.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    random_state : int, optional
    verbose : bool, default=False
        Show a progress bar on stderr.

    Attributes
    ----------
    labels_ : ndarray [N]
    memberships_ : ndarray [N, K]
    score_samples_ : ndarray [N]
        Low for training images that fit no cluster.
    cluster_centers_ : ndarray [K, D]
        In the cluster space, as is ``objective_``.
    n_clusters_, m_, objective_, k_scores_, history_
        The K and m in use, the FCM objective, the score of each K tried, and the training record.
    embedding_, embedding_rows_ : ndarray
        ``transform`` of at most 10,000 training images, and their rows.

    Examples
    --------
    >>> import numpy as np
    >>> from fuzzyext import DAFC
    >>> X = np.random.default_rng(0).integers(0, 50, (32, 16, 16), dtype=np.uint8)
    >>> X[:16, 6:10] = X[16:, :, 6:10] = 255  # horizontal and vertical bars
    >>> model = DAFC(2, pretrain_steps=20, joint_steps=4, random_state=0).fit(X)
    >>> np.bincount(model.labels_).tolist()
    [16, 16]
    >>> model.reconstruct(X).shape
    (32, 16, 16)
    """

    encoder_: encoder.ImageEncoder

    _parameter_constraints: dict[str, Any] = {
        **DeepClusterer._parameter_constraints,
        "backbone": [None, str, nn.Module],
        "network": [StrOptions({"auto", "small", "residual"})],
        "epsilon": [Interval(Real, 0, 1, closed="both")],
        "entropy_weight": [_POSITIVE],
        "clustering_weight": [_WEIGHT],
        "reconstruction_weight": [None, _WEIGHT],
        "temperature": [None, _POSITIVE],
        "batch_size": [None, Interval(Integral, 2, None, closed="left")],
        "learning_rate": [None, _POSITIVE],
        "augment": ["boolean"],
    }

    def __init__(
        self,
        n_clusters: int | str | Iterable[int] = 10,
        *,
        preset: str = "default",
        pretrain_steps: int | None = None,
        joint_steps: int | None = None,
        backbone: str | nn.Module | None = None,
        network: str = "auto",
        m: float | str = "auto",
        epsilon: float = 0.95,
        entropy_weight: float = 0.5,
        clustering_weight: float = 1.0,
        reconstruction_weight: float | None = None,
        temperature: float | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        augment: bool = True,
        checkpoint: str | PathLike[str] | None = None,
        callback: Callable[[Any], None] | None = None,
        device: str | torch.device = "auto",
        random_state: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.preset = preset
        self.pretrain_steps = pretrain_steps
        self.joint_steps = joint_steps
        self.backbone = backbone
        self.network = network
        self.m = m
        self.epsilon = epsilon
        self.entropy_weight = entropy_weight
        self.clustering_weight = clustering_weight
        self.reconstruction_weight = reconstruction_weight
        self.temperature = temperature
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.augment = augment
        self.checkpoint = checkpoint
        self.callback = callback
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> "DAFC":  # type: ignore[override]
        """Learn an embedding of the images ``X`` and cluster it. ``y`` is ignored."""
        with repeatable_convolutions(self._device()):
            return super().fit(X)

    def reconstruct(self, X: Any) -> np.ndarray:
        """Return the decoder's images, as float32 in the units of the training images.

        For an array they have its size and layout. For a list or data set they are [N, C, H, W]
        at the working size.
        """
        images, device = self._checked(X), self._device()
        if self.encoder_.source.backbone:
            raise ValueError("a model with a backbone reconstructs features, not images")
        network, pixels = self._network(device), self.encoder_.source.pixels
        size = images.size or (pixels.height, pixels.width)

        def decoded(chunk: Tensor) -> np.ndarray:
            x = network.decoder(network(encoder.as_input(chunk)).z).float().clamp_(0, 1)
            x = F.interpolate(x, size, mode="bilinear") * (pixels.high - pixels.low) + pixels.low
            return images.like_source(x).cpu().numpy()

        chunks = pixels.read(images, None, device)
        return stack((decoded(part) for chunk in chunks for part in chunk.split(256)), images)

    def _read(self, X: Any) -> Images:
        return Images(X)

    def _prepare(self, X: Any) -> Images:
        return Images(X, self.encoder_.source.pixels.channels)

    def _learner(
        self, data: Any, rows: np.ndarray, candidates: list[int], seed: int, device: torch.device
    ) -> ImageLearner:
        paper, augment = self.preset == "paper", None
        if self.network != "auto" and (paper or self.backbone is not None):
            raise ValueError(f"network={self.network!r} excludes a backbone and preset='paper'")
        data.check_values()
        if self.backbone is None:
            samples, source = sources.pixel_pool(data, rows, seed, device)
            channels, height, width = samples.shape[1:]
            kind = default_network(channels, device) if self.network == "auto" else self.network
            kind = "paper" if paper else kind
            augment = Augmenter(channels, height, width, device) if self.augment else None
        else:
            backbone, kind = Backbone.create(self.backbone, device), "features"
            samples, source = sources.feature_pool(data, rows, backbone, self.verbose)

        recipe = RECIPES["paper" if paper else kind]

        def setting(name: str) -> Any:
            return getattr(recipe if getattr(self, name) is None else self, name)

        pretrain, joint = recipe.steps(len(samples), setting("batch_size"))
        plan = make_plan(
            pretrain if self.pretrain_steps is None else self.pretrain_steps,
            joint if self.joint_steps is None else self.joint_steps,
            setting("learning_rate"),
            paper,
        )
        objective = Objective(*map(setting, Objective._fields))
        network = Network.random(kind, samples.shape[1:], seed)
        return ImageLearner(network, plan, objective, samples, len(rows), augment, source)

    def _embed(self, data: Any, rows: np.ndarray, device: torch.device) -> Iterator[Tensor]:
        pixels, record, mean = self.encoder_.source
        if record and mean is not None:
            backbone = self._cached(
                ("backbone", device, id(self.backbone)),
                lambda: Backbone.restore(record, self.backbone, device),
            )
            blocks = (
                torch.cat(list(backbone.features(data, rows[i : i + BLOCK], pixels)))
                for i in range(0, len(rows), BLOCK)
            )
            chunks: Iterator[Tensor] = (sources.standardized(x, mean.to(device)) for x in blocks)
        else:
            chunks = pixels.read(data, rows, device)
        projection = moved(self.encoder_.projection, device)
        for chunk in chunks:
            with repeatable_convolutions(device):
                features = encoder.encode(self._network(device), chunk)
            yield projection(features)

    def _blank_point(self) -> Tensor:
        source, kind, shape, weights, projection = self.encoder_
        if source.backbone:
            fits = source.mean is not None and [len(source.mean)] == shape
            fits &= source.pixels.height * source.pixels.width <= 4 * MAX_SIDE**2
        else:
            fits = (
                list(source.pixels[:3]) == shape and math.prod(shape) <= 16 * sources.WORKING_VALUES
            )
        if not fits:
            raise ValueError(f"its network takes {shape}, which does not suit {source.pixels}")
        return projection(
            encoder.encode(Network.trained(kind, shape, weights), torch.zeros(1, *shape))
        )

    def _contents(self, data: Any, rows: np.ndarray) -> Iterator[np.ndarray]:
        return (image for chunk in data.chunks(rows) for image in chunk.cpu().numpy())

    def _network(self, device: torch.device) -> Network:
        _, kind, shape, weights, _ = self.encoder_
        return self._cached(device, lambda: Network.trained(kind, shape, weights).to(device))

    def _cached(self, key: Any, build: Callable[[], Any]) -> Any:
        cache = self.__dict__.setdefault("_cache", {})
        if key not in cache:
            cache[key] = build()
        return cache[key]
