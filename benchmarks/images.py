"""Scores and times DAFC. Each result is saved to benchmarks/results/ as it comes.

    python -m benchmarks.images quality [--sets mnist fashion ...] [--size N] [--backbone NAME]
    python -m benchmarks.images ablation [--sets mnist] [--size 3000]
    python -m benchmarks.images backbone [--sets cifar10] [--size 64]

A set is one of the paper's six, which torchvision loads, or an .npz file with arrays X and y.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from benchmarks import image_sets
from benchmarks.record import RESULTS, record
from fuzzyext import DAFC
from fuzzyext.checks import resolve_device
from fuzzyext.images.backbone import Backbone
from fuzzyext.images.inputs import Images
from fuzzyext.images.pixels import survey
from fuzzyext.images.sources import extract
from fuzzyext.metrics import clustering_accuracy
from fuzzyext.shades import PHOTO_BACKBONE

KEY = ["data", "images", "method", "seed", "device"]
SHORT = {"pretrain_steps": 200, "joint_steps": 100}
VARIANTS = [
    {},
    {"pretrain_steps": 300, "joint_steps": 0},
    {"pretrain_steps": 0},
    {"augment": False},
    {"reconstruction_weight": 0},
    {"clustering_weight": 0},
    *({"epsilon": value} for value in (0.1, 0.5, 0.999, 1.0)),
    *({"entropy_weight": value} for value in (0.05, 5.0)),
]


def scores(truth, labels):
    return {
        "acc": clustering_accuracy(truth, labels),
        "nmi": normalized_mutual_info_score(truth, labels),
        "ari": adjusted_rand_score(truth, labels),
    }


def timed(function, *args):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*args)
    return result, {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}


def score_dafc(X, y, seed, options, **settings):
    """The final scores, and what the joint stage gained on the partitioned rows."""
    first = {}

    def watch(progress):
        if progress.stage == "pretrain" and progress.last:
            first.update(scores(y[progress.rows], progress.labels()))

    model = DAFC(len(set(y)), callback=watch, random_state=seed, device=options.device, **settings)
    _, times = timed(model.fit, X)
    final = scores(y[model.embedding_rows_], model.labels_[model.embedding_rows_])
    gains = {f"joint_gain_{name}": final[name] - value for name, value in first.items()}
    steps = len(model.history_["step"])
    return {**scores(y, model.labels_), **gains, "steps": steps, **times}, model


def score_kmeans(X, y, seed, n_init):
    model = KMeans(len(set(y)), n_init=n_init, random_state=seed)
    labels, times = timed(model.fit_predict, X.reshape(len(X), -1).astype(np.float32))
    return {**scores(y, labels), **times}


def described(settings):
    return " ".join(["DAFC", *(f"{name}={value}" for name, value in settings.items())])


def quality(X, y, options):
    """DAFC beside k-means, on pixels or on one backbone's features."""
    settings = {name: getattr(options, name) for name in ("preset", "network", *SHORT)}
    settings = {name: value for name, value in settings.items() if value is not None}
    if options.backbone:
        yield from quality_on_features(X, y, options, settings)
        return
    if 0 in options.seeds and options.baseline:
        yield "k-means on pixels", 0, score_kmeans(X, y, 0, n_init=1)
    for seed in options.seeds:
        yield (
            described(settings),
            seed,
            score_dafc(X, y, seed, options, backbone=None, **settings)[0],
        )


def quality_on_features(X, y, options, settings):
    """The backbone runs in the first fit. The other seeds take its features as a table."""
    features = None
    for seed in options.seeds:
        data, backbone = (X, options.backbone) if features is None else (features, None)
        result, model = score_dafc(data, y, seed, options, backbone=backbone, **settings)
        features = getattr(model, "features_", features)
        yield f"{described(settings)} on {options.backbone}", seed, result
        yield f"k-means on {options.backbone}", seed, score_kmeans(features, y, seed, n_init=3)


def ablation(X, y, options):
    """A short schedule with one part off, or one setting changed."""
    for seed in options.seeds:
        for variant in VARIANTS:
            yield (
                described(variant),
                seed,
                score_dafc(X, y, seed, options, backbone=None, **SHORT | variant)[0],
            )


def backbone_speed(X, y, options):
    """The default backbone as DAFC runs it, and as timm does under autocast, in turns."""
    images, device = Images(X), resolve_device(options.device)
    quick, pixels = Backbone.create(PHOTO_BACKBONE, device), survey(images).pixels
    plain = Backbone.restore(quick.record._replace(quick=False), None, device)
    ways = {"timm under autocast": plain, "DAFC": quick}
    expected, actual = (extract(way, images, pixels, False) for way in ways.values())
    correlation = float(np.diag(np.corrcoef(expected, actual), len(X)).mean())
    if not correlation > 0.9:
        raise SystemExit(f"the features differ: their correlation is {correlation:.2f}")
    for turn in options.seeds:
        for name, way in ways.items():
            times = timed(extract, way, images, pixels, False)[1]
            yield name, turn, {"correlation": correlation if way is quick else 1.0, **times}


def parse(arguments):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=["quality", "ablation", "backbone"])
    parser.add_argument("--sets", nargs="+", help=f"{', '.join(image_sets.LOADERS)} or .npz files")
    parser.add_argument("--size", type=int, help="use a fixed random part of each set")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--baseline", action="store_true", help="also score k-means on pixels")
    parser.add_argument("--backbone", help='a name, or "auto"')
    parser.add_argument("--fine", action="store_true", help="CIFAR-100's classes, not superclasses")
    parser.add_argument("--preset")
    parser.add_argument("--network")
    parser.add_argument("--pretrain-steps", type=int)
    parser.add_argument("--joint-steps", type=int)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--root", type=Path, default=Path.home() / ".cache" / "fuzzyext")
    parser.add_argument("--out", type=Path, default=RESULTS)
    return parser.parse_args(arguments)


def main(arguments=None):
    options = parse(arguments)
    study = {"quality": quality, "ablation": ablation, "backbone": backbone_speed}[options.study]
    device = resolve_device(options.device)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    for name in options.sets or {ablation: ["mnist"], backbone_speed: ["cifar10"]}.get(
        study, image_sets.LOADERS
    ):
        X, y = image_sets.load(name, options.root, options.fine)
        rows = np.random.default_rng(0).permutation(len(X))[: options.size]
        data = Path(name).stem + "_fine" * options.fine
        figures = () if options.fine else image_sets.PAPER.get(data.partition("_")[0], ())
        paper = dict(zip(("paper_acc", "paper_nmi", "paper_ari"), figures, strict=False))
        for method, seed, result in study(X[rows], y[rows], options):
            row = dict(zip(KEY, (data, len(rows), method, seed, hardware), strict=True))
            row |= (
                result | {"threads": torch.get_num_threads()} | (paper if study is quality else {})
            )
            record(options.out / f"images_{options.study}.csv", [row], KEY)
            print(*(f"{x:.3f}" if isinstance(x, float) else x for x in row.values()), flush=True)


if __name__ == "__main__":
    main()
