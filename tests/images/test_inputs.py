import numpy as np
import pytest
import torch
from PIL import Image

from fuzzyext.images import inputs, sources
from fuzzyext.images.inputs import Images
from fuzzyext.images.pixels import survey
from tests.images.data import bars, colours, quick

CPU = torch.device("cpu")


def working(X, fitted_on=None):
    pixels = survey(Images(X if fitted_on is None else fitted_on)).pixels
    return torch.cat(list(pixels.read(Images(X), None, CPU))).int()


FORMS = {
    "channels first": lambda X: X.transpose(0, 3, 1, 2),
    "tensor": torch.from_numpy,
    "half": lambda X: torch.from_numpy(X).bfloat16().requires_grad_(),
    "unit floats": lambda X: X / 255,
    "normalised": lambda X: (X.astype(np.float32) - 120) / 60,
    "tiny": lambda X: X * 1e-30,
    "far from zero": lambda X: X + 1e12,
    "uint16": lambda X: X.astype(">u2") * 257,
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "reversed view": lambda X: X[::-1].copy()[::-1],
    "opaque alpha": lambda X: np.pad(X / 255, [(0, 0)] * 3 + [(0, 1)], constant_values=1),
    "list": list,
    "nested lists": lambda X: X.tolist(),
    "pictures": lambda X: [Image.fromarray(x) for x in X],
    "labelled": lambda X: torch.utils.data.TensorDataset(torch.from_numpy(X), torch.ones(len(X))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bytes(form, monkeypatch):
    X, _ = colours(7, 10, 14)
    expected = working(X)
    monkeypatch.setattr(inputs, "CHUNK_VALUES", 1000)
    assert expected.shape == (7, 3, 10, 14)
    assert (working(FORMS[form](X)) - expected).abs().max() <= 1


def test_bytes_and_unit_floats_stand_for_each_other_in_predict():
    X, _ = bars()
    for new, fitted_on in [(X / 255, X), (X, X / 255), (X.astype(float), X), (X, X.astype(float))]:
        assert (working(new, fitted_on) - working(X)).abs().max() <= 1


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((1000, 1000), (1, 64, 64)),
        ((300, 1200, 3), (3, 32, 128)),
        ((4, 16_384), (1, 4, 4096)),
        ((20, 20, 1), (1, 20, 20)),
        ((16, 16, 100), (100, 13, 13)),
        ((13, 20, 20), (13, 20, 20)),
    ],
)
def test_the_working_size_is_bounded_and_keeps_the_aspect(shape, expected):
    images = Images(np.random.default_rng(0).integers(0, 255, (2, *shape), np.uint8))
    pool, _ = sources.pixel_pool(images, survey(images).pixels, np.arange(2), 0, CPU)
    assert pool.shape[1:] == expected and pool.dtype == torch.uint8


def test_infinity_outside_the_training_sample_is_found_before_training(monkeypatch):
    monkeypatch.setattr("fuzzyext.deep.estimator.SAMPLE_SIZE", 4)
    monkeypatch.setattr("fuzzyext.images.inputs.PROBE_IMAGES", 4)
    monkeypatch.setattr(sources, "POOL_BYTES", 0)
    X = np.ones((500, 4, 4))
    X[77, 1, 1] = np.inf
    with pytest.raises(ValueError, match="image 77"):
        quick(callback=lambda _: pytest.fail("training began")).fit(X)


def test_pictures_of_mixed_size_and_mode():
    pictures = [
        Image.new("L", (30, 20), 0),
        Image.new("RGBA", (12, 8), (0, 0, 0, 0)),
        Image.new("RGB", (30, 20), (255, 0, 0)).convert("P"),
        Image.new("CMYK", (90, 70), (255, 0, 255, 0)),
    ]
    x = working(pictures)
    assert x.shape == (4, 3, 20, 30)
    assert x[:, :, 0, 0].tolist() == [[0, 0, 0], [255, 255, 255], [255, 0, 0], [0, 255, 0]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((0, 8, 8)), "empty"),
        ([], "empty"),
        (np.zeros(9), r"shape \(9,\)"),
        (np.zeros((9, 2, 3, 8, 8)), "shape"),
        ("photos/", "got str"),
        (["a.png", "b.png"], "real numbers"),
        (np.zeros((9, 8, 8), complex), "real numbers"),
        (np.zeros((9, 3, 8)), "from 4 to 16,384 pixels; got 3 x 8"),
        (np.broadcast_to(np.uint8(0), (9, 16_385, 16_385)), "got 16385 x 16385"),
        (np.broadcast_to(np.uint8(0), (9, 300, 300, 257)), "1 to 256; got 257"),
        ([np.zeros((2, 8, 8)), np.zeros((8, 8))], r"channels: \[1, 2\]"),
        ([np.zeros((8, 8)), np.zeros(8)], r"image 1 has shape \(8,\)"),
        ([np.zeros((8, 8)), np.full((8, 8), np.inf)], "image 1 holds infinite"),
        (np.pad(np.full((1, 8, 8), np.nan), [(5, 2), (0, 0), (0, 0)]), "image 5 holds NaN"),
    ],
)
def test_bad_input_names_its_cause(X, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X)
