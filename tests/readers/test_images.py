import numpy as np
import pytest
from PIL import ExifTags, Image

from fuzzyext.readers import read_images
from tests.images.data import bars, glyphs, photos


def upright(size=(48, 32)):
    """Red above blue."""
    image = Image.new("RGB", size, "blue")
    image.paste("red", (0, 0, size[0], size[1] // 2))
    return image


def test_one_picture_in_many_forms(tmp_path):
    (tmp_path / "trip/day 1").mkdir(parents=True)
    upright().save(tmp_path / "plain.png")
    upright((1200, 800)).save(tmp_path / "trip/large.JPG")
    upright().convert("P").save(tmp_path / "trip/day 1/palette.Gif")
    upright().convert("CMYK").save(tmp_path / "cmyk.tiff")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright().rotate(90, expand=True).save(tmp_path / "sideways.jpeg", exif=exif, quality=95)

    samples = read_images(tmp_path, label="folder")
    assert samples.data.shape == (5, 3, 32, 48) and samples.data.dtype == np.uint8
    assert samples.ids[-1] == "trip/day 1/palette.Gif" and samples.labels[-1] == "trip/day 1"
    np.testing.assert_allclose(samples.data[:, :, 4, 4], [[255, 0, 0]] * 5, atol=8)
    np.testing.assert_allclose(samples.data[:, :, -4, 4], [[0, 0, 255]] * 5, atol=8)


def test_a_crop_is_the_central_square(tmp_path):
    image = Image.new("RGB", (90, 30), "red")
    image.paste("blue", (28, 0, 62, 30))
    image.save(tmp_path / "wide.png")
    image.rotate(90, expand=True).save(tmp_path / "tall.png")
    samples = read_images(tmp_path, crop=True)
    assert samples.data.shape == (2, 3, 30, 30) and not samples.data[:, 0].any()
    np.testing.assert_array_equal(read_images(tmp_path, like=samples.settings).data, samples.data)


def test_transparent_is_white_whatever_lies_under_it(tmp_path):
    Image.new("RGBA", (8, 8), (9, 200, 9, 0)).save(tmp_path / "a.png")
    Image.new("LA", (16, 16), (0, 0)).save(tmp_path / "b.png")
    Image.new("P", (8, 8), 0).save(tmp_path / "c.png", transparency=0)
    data = read_images(tmp_path).data
    assert data.shape[1] == 1 and (data == 255).all()


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_grey_is_scaled_not_clipped(tmp_path, white):
    for name, level in [("a", white // 5), ("b", white)]:
        Image.fromarray(np.full((8, 8), level, np.uint16)).save(tmp_path / f"{name}.png")
    samples = read_images(tmp_path)
    assert samples.data[:, 0, 0, 0].tolist() == [51, 255]
    assert read_images(tmp_path / "a.png", like=samples.settings).data[0, 0, 0, 0] == 51


def test_a_hot_pixel_or_nan_does_not_spoil_deep_images(tmp_path):
    X = bars(6, 32)[0]
    for i, image in enumerate(X):
        deep = 3000 + image.astype(np.float32)
        deep[i, 9], deep[20, i] = 65535, np.nan
        Image.fromarray(deep).save(tmp_path / f"{i}.tiff")
    halved = X.reshape(6, 16, 2, 16, 2).mean((2, 4))
    assert np.corrcoef(read_images(tmp_path, size=16).data.ravel(), halved.ravel())[0, 1] > 0.95


def test_later_deep_images_keep_the_first_scale_or_are_refused(tmp_path):
    X = bars(2)[0][0]
    Image.fromarray(X * np.uint16(257)).save(tmp_path / "a.png")
    Image.fromarray(X / np.float32(255)).save(tmp_path / "b.tiff")
    with pytest.raises(ValueError, match="same bit depth"):
        read_images(tmp_path / "b.tiff", like=read_images(tmp_path / "a.png").settings)
    for like, expected in [({"channels": 1}, X), ({"white": 2 * 65535.0}, X / 2)]:
        np.testing.assert_allclose(
            read_images(tmp_path / "a.png", like=like).data[0, 0], expected, atol=0.5
        )


@pytest.mark.parametrize(("images", "side"), [(photos(3, 100)[0], 80), (glyphs(3, 100), 57)])
def test_the_automatic_size_keeps_photos_large(tmp_path, images, side):
    for i, image in enumerate(images):
        Image.fromarray(image[:80]).save(tmp_path / f"{i}.jpg")
    samples = read_images(tmp_path, size="auto")
    assert samples.data.shape[2] == side and samples.settings["crop"] == (side == 80)


def test_unreadable_files_are_listed(tmp_path):
    upright((400, 400)).save(tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:1500])
    (tmp_path / "empty.png").touch()
    (tmp_path / "._good.jpg").touch()
    (tmp_path / "notes.txt").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    samples = read_images(tmp_path, size=20)
    assert samples.ids == ["good.jpg"] and samples.data.shape == (1, 3, 20, 20)
    assert [name for name, _ in samples.skipped] == ["cut.jpg", "empty.png"]
    assert samples.notes == ["Not images: `notes.txt`."]

    (tmp_path / "good.jpg").unlink()
    with pytest.raises(ValueError, match="no image could be read; cut.jpg"):
        read_images(tmp_path)


def test_later_folders_and_shards_follow_the_first(tmp_path):
    for i in range(3):
        upright((20 + i, 30)).save(tmp_path / f"{i}.png")
    like = {"shape": [10, 12], "channels": 1}
    whole = read_images(tmp_path, like=like)
    parts = [read_images(tmp_path, like=like, shard=(rank, 4)) for rank in range(4)]
    assert whole.data.shape == (3, 1, 10, 12) and whole.data[0, 0, 0, 0] == 76  # the luma of red
    assert [name for part in parts for name in part.ids] == whole.ids
    np.testing.assert_array_equal(np.concatenate([part.data for part in parts]), whole.data)
