"""The DAFC estimator."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral, Real
from os import PathLike
from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.utils._param_validation import Interval, StrOptions
from torch import Tensor, nn

from fuzzyext.base import Labelled
from fuzzyext.checks import is_auto
from fuzzyext.columns import stack
from fuzzyext.deep.estimator import DeepClusterer
from fuzzyext.fcm.tables import Table
from fuzzyext.images import encoder, sources
from fuzzyext.images.augment import Augmenter
from fuzzyext.images.backbone import MAX_SIDE, Backbone, BackboneRecord
from fuzzyext.images.inputs import Images, images_or_table
from fuzzyext.images.learner import ImageLearner, Objective
from fuzzyext.images.networks import Network
from fuzzyext.images.pixels import survey
from fuzzyext.images.rare import ImageClustering
from fuzzyext.images.recipe import RECIPES, make_plan
from fuzzyext.images.sources import Source, TrainingImages
from fuzzyext.records import moved
from fuzzyext.shades import PHOTO_BACKBONE

PHOTO_SIDE = 32
BLOCK = 1024  # images whose features go through the network together
ANNOUNCEMENT = (
    f"These look like colour photos, so DAFC takes the pretrained backbone {PHOTO_BACKBONE}. Its "
    "first use downloads about 90 MB. To train on the images alone, pass backbone=None "
    "(--from-scratch)."
)
_POSITIVE = Interval(Real, 0, None, closed="neither")
_WEIGHT = Interval(Real, 0, None, closed="left")


class DAFC(DeepClusterer):
    """Deep adaptive fuzzy clustering of images, from scratch or on pretrained features.

    A network learns to match augmented copies of each image and to reconstruct it. The neighbour
    graph of its embedding is partitioned. Joint rounds then train on the partition's confident
    pairs and its clustering loss, and partition again. Memberships come from landmarks.

    ``X`` is an array or tensor [N, H, W], [N, C, H, W] or [N, H, W, C], a list of arrays or PIL
    images of any sizes, or a torchvision data set, whose labels are ignored. NaN marks a missing
    pixel. ``predict`` resizes images and converts between grey and RGB as needed. A table [N, D]
    is taken for embeddings of any kind of data, and treated as a backbone's features are.

    Parameters
    ----------
    n_clusters : int, "auto" or sequence of int, default=10
        The number of clusters, or the values to compare after pretraining.
    preset : {"default", "long", "paper"}, default="default"
        "long" trains four times as long. "paper" takes the paper's layer sizes, dropout and
        optimiser.
    pretrain_steps, joint_steps : int, optional
        The length of each stage. By default they grow with N, up to a bound.
    backbone : str, torch.nn.Module or None, default="auto"
        A frozen network whose features replace the pixels; None trains on the pixels. "auto" takes
        DINOv2-small for colour photos, unless ``network`` or ``preset="paper"`` is given. That
        downloads it, as does the name of any torchvision or timm model. A module of your own gets
        floats in [0, 1] as [B, C, H, W].
    network : {"auto", "small", "photo", "residual"}, default="auto"
        The network to train from scratch. "auto" is "photo" for colour photos, else "small".
    m : float or "auto", default="auto"
        The fuzzifier, above 1. "auto" is 1.3, or softer where clusters lie far apart or are no
        groups.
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
    verbose : bool or "auto", default="auto"
        Show a progress bar on stderr: with "auto", on a terminal and for work of over a minute.
        False also silences the notice that a backbone was picked.

    Attributes
    ----------
    labels_ : ndarray [N]
    memberships_ : ndarray [N, K]
    score_samples_ : ndarray [N]
        Low for training images that fit no cluster.
    cluster_centers_ : ndarray [K, D]
        Each cluster's mean embedding.
    n_clusters_, m_, objective_, k_scores_, history_
        The K and m in use, the FCM objective, the score of each K tried, and the training record.
    embedding_, embedding_rows_ : ndarray
        ``transform`` of at most 10,000 training images, and their rows.
    backbone_ : str, torch.nn.Module or None
        The backbone in use.
    features_ : ndarray [N, F]
        Only with a backbone: its features, which every method takes in place of the images.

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
    features_: Annotated[np.ndarray, "N F"]

    _parameter_constraints: dict[str, Any] = {
        **DeepClusterer._parameter_constraints,
        "preset": [StrOptions({"default", "long", "paper"})],
        "verbose": ["verbose", StrOptions({"auto"})],
        "backbone": [None, str, nn.Module],
        "network": [StrOptions({"auto", "small", "photo", "residual"})],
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
        backbone: str | nn.Module | None = "auto",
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
        verbose: bool | str = "auto",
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

    @property
    def backbone_(self) -> str | nn.Module | None:
        record = self.encoder_.source.backbone
        return record and (record.name or self.backbone)

    @property
    def takes_images(self) -> bool:
        """False for a model that was fitted on a table of features."""
        return self.encoder_.source.pixels is not None

    def backbone_features(self, X: Any) -> np.ndarray:
        """Return the backbone's features [N, F], which every method takes in place of ``X``."""
        images, (pixels, record, _) = self._checked(X), self.encoder_.source
        if not (record and pixels and isinstance(images, Images)):
            raise ValueError("backbone_features needs images, and a model with a backbone")
        with self._working():
            return sources.extract(self._backbone(record), images, pixels, self.verbose)

    def reconstruct(self, X: Any) -> np.ndarray:
        """Return the decoder's images, as float32 in the units of the training images.

        For an array they have its size and layout. For a list or data set they are [N, C, H, W]
        at the working size.
        """
        images, device = self._checked(X), self._device()
        pixels, _, mean = self.encoder_.source
        if mean is not None or pixels is None:
            raise ValueError("a model of a backbone or a table reconstructs features, not images")
        network, size = self._network(device), images.size or pixels[1:3]
        low, high = torch.tensor(pixels.shades[:2], device=device)[..., None, None]

        def decoded(chunk: Tensor) -> np.ndarray:
            x = network.decoder(network(encoder.as_input(chunk)).z).float().clamp_(0, 1)
            x = F.interpolate(x, size, mode="bilinear") * (high - low) + low
            return images.like_source(x).cpu().numpy()

        chunks = pixels.read(images, None, device)
        return stack((decoded(part) for chunk in chunks for part in chunk.split(256)), images)

    def _read(self, X: Any) -> TrainingImages | Table:
        data, backbone = images_or_table(X), self.backbone
        is_given, paper = not (backbone is None or is_auto(backbone)), self.preset == "paper"
        if self.network != "auto" and (paper or is_given or isinstance(data, Table)):
            raise ValueError(
                f"network={self.network!r} excludes a backbone, a table and preset='paper'"
            )
        if isinstance(data, Table):
            if is_given:
                raise ValueError(f"a backbone takes images; got a table {tuple(data.values.shape)}")
            return data
        data.check_values()
        found = survey(data)
        if is_auto(backbone):
            wanted = found.are_photos and self.network == "auto" and not paper
            backbone = PHOTO_BACKBONE if wanted else None
        return TrainingImages(data, found, backbone, self._device(), self.verbose)

    def _prepare(self, X: Any) -> Images | Table:
        pixels, _, mean = self.encoder_.source
        data = images_or_table(X, pixels and pixels.channels)
        if isinstance(data, Images) and pixels:
            pixels.check_units(data)
        elif isinstance(data, Images) or mean is None or data.values.shape[1] != len(mean):
            forms = ["images"] * bool(pixels) + ([] if mean is None else [f"[N, {len(mean)}]"])
            got = "images" if isinstance(data, Images) else f"shape {tuple(data.values.shape)}"
            raise ValueError(f"this model takes {' or '.join(forms)}; got {got}")
        return data

    def _learner(
        self, data: Any, rows: np.ndarray, candidates: list[int], seed: int, device: torch.device
    ) -> ImageLearner:
        paper, augment, kind = self.preset == "paper", None, "features"
        if isinstance(data, Table):
            samples, source = sources.feature_pool(data, Source(None), rows, device)
        elif data.backbone is not None:
            if is_auto(self.backbone) and self.verbose:
                print(ANNOUNCEMENT, file=sys.stderr)
            table, source = data.extracted
            samples, source = sources.feature_pool(table, source, rows, device)
        else:
            pixels, are_photos = data.survey
            kind = "photo" if are_photos else "small"
            kind = "paper" if paper else kind if self.network == "auto" else self.network
            pixels = pixels.within(PHOTO_SIDE) if kind == "photo" else pixels
            samples, source = sources.pixel_pool(data.images, pixels, rows, seed, device)
            if self.augment:
                height, width = samples.shape[2:]
                augment = Augmenter(are_photos, height, width, device, kind == "photo")

        recipe = RECIPES["paper" if paper else kind]

        def setting(name: str) -> Any:
            return getattr(recipe if getattr(self, name) is None else self, name)

        pretrain, joint = recipe.steps(len(samples), setting("batch_size"), self.preset == "long")
        plan = make_plan(
            pretrain if self.pretrain_steps is None else self.pretrain_steps,
            joint if self.joint_steps is None else self.joint_steps,
            setting("learning_rate"),
            paper,
        )
        objective = Objective(*map(setting, Objective._fields))
        network = Network.untrained(kind, samples, seed)
        return ImageLearner(
            network, plan, objective, samples, len(rows), candidates[-1], augment, source
        )

    def _clustering(self) -> ImageClustering:
        return ImageClustering(self.m, plain=False)

    def _embed(self, data: Any, rows: np.ndarray, device: torch.device) -> Iterator[Tensor]:
        projection = moved(self.encoder_.projection, device)
        for chunk in self._inputs(data, rows, device):
            yield projection(encoder.encode(self._network(device), chunk))

    def _inputs(self, data: Any, rows: np.ndarray, device: torch.device) -> Iterator[Tensor]:
        """Yield these rows as the network takes them."""
        pixels, record, mean = self.encoder_.source
        if isinstance(data, TrainingImages):
            data = data.extracted[0] if record else data.images
        if pixels and mean is None:
            yield from pixels.read(data, rows, device)
            return
        assert mean is not None
        for block in np.split(rows, range(BLOCK, len(rows), BLOCK)):
            if record and pixels and isinstance(data, Images):
                features = torch.cat(list(self._backbone(record).features(data, block, pixels)))
            else:
                features = sources.table_rows(data, block, device)
            yield sources.standardized(features, mean.to(device))

    def _results(self, data: Any, rows: np.ndarray, embedding: Tensor) -> Labelled:
        if isinstance(data, TrainingImages) and data.backbone is not None:
            self.features_ = data.extracted[0].values
        return super()._results(data, rows, embedding)

    def _blank_point(self) -> Tensor:
        (pixels, backbone, mean), kind, shape, weights, projection = self.encoder_
        if mean is None:
            fits = pixels and list(pixels[:3]) == shape and not backbone
            fits = fits and math.prod(shape) <= 16 * sources.WORKING_VALUES
        else:
            fits = [len(mean)] == shape and bool(pixels) == bool(backbone)
        if fits and pixels:
            fits = len(pixels.shades.low) == len(pixels.shades.high) in (1, pixels.channels)
            fits &= pixels.height * pixels.width <= 4 * MAX_SIDE**2
        if not fits:
            raise ValueError(f"its network takes {shape}, which does not suit {pixels}")
        return projection(
            encoder.encode(Network.trained(kind, shape, weights), torch.zeros(1, *shape))
        )

    def _contents(self, data: Any, rows: np.ndarray) -> Iterator[np.ndarray]:
        chunks: Iterator[np.ndarray]
        if isinstance(data, Table):
            blocks = np.split(rows, range(BLOCK, len(rows), BLOCK))
            chunks = (
                sources.table_rows(data, part, torch.device("cpu")).numpy() for part in blocks
            )
        else:
            chunks = (data.images if isinstance(data, TrainingImages) else data).chunks(rows)
        return (sample for chunk in chunks for sample in chunk)

    def _backbone(self, record: BackboneRecord) -> Backbone:
        device = self._device()
        return self._cached(
            ("backbone", device, id(self.backbone)),
            lambda: Backbone.restore(record, self.backbone, device),
        )

    def _network(self, device: torch.device) -> Network:
        _, kind, shape, weights, _ = self.encoder_
        return self._cached(device, lambda: Network.trained(kind, shape, weights).to(device))

    def _cached(self, key: Any, build: Callable[[], Any]) -> Any:
        cache = self.__dict__.setdefault("_cache", {})
        if key not in cache:
            cache[key] = build()
        return cache[key]
