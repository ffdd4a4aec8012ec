"""Photos as inputs, with Pillow as the oracle."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import DIGITS, assert_close, one_node, save, tenon

ORIENTATION = 0x112
BYTE = 1 / 255


@pytest.fixture
def photo(rng):
    return Image.fromarray(rng.integers(0, 256, (37, 50, 3), np.uint8))


@pytest.fixture
def feed(tmp_path):
    """Gives the tensor that tenon makes of a picture or, with ok=2, its complaint."""

    def run(path, shape, *flags, dtype="float32", ok=0):
        model = save(one_node("Identity", {"x": (dtype, shape)}), tmp_path / "model.onnx")
        done = tenon("run", model, "-i", path, "-o", tmp_path / "out.npy", *flags, ok=ok)
        return done.stderr if ok else np.load(tmp_path / "out.npy")

    return run


def planes(picture, size=None, box=None):
    """[1, C, H, W] from 0 to 1, resized in floating point."""
    bands = [band.convert("F") for band in picture.split()]
    resized = [band.resize(size or band.size, Image.Resampling.BILINEAR, box) for band in bands]
    return np.stack(resized)[None] / np.float32(255)


def stored(picture, path, **options):
    picture.save(path, **options)
    return path


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        *[(mode, "p.png", {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        ("P", "p.png", {"transparency": 3}),
        *[(mode, "p.jpg", {}) for mode in ("L", "RGB", "CMYK")],
        ("RGB", "p.jpg", {"progressive": True}),
        ("RGB", "misnamed.png", {"format": "JPEG"}),
    ],
)
def test_kinds_of_picture(tmp_path, feed, photo, mode, name, options):
    path = stored(photo.convert(mode), tmp_path / name, **options)
    want = planes(Image.open(path).convert("RGBA").convert("RGB"))
    assert_close(feed(path, [1, 3, 37, 50]), want, 0, 1.01 * BYTE if mode == "CMYK" else 1e-6)


def test_16_bits_are_kept(tmp_path, feed, rng):
    values = rng.integers(0, 65536, (5, 6), np.uint16)
    path = stored(Image.fromarray(values), tmp_path / "p.png")
    assert_close(feed(path, [1, 1, 5, 6])[0, 0], (values / 65535).astype(np.float32), 0, 1e-7)


@pytest.mark.parametrize("name", ["p.jpg", "p.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(tmp_path, feed, photo, orientation, name):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[ORIENTATION] = orientation
    path = stored(photo, tmp_path / name, exif=exif)
    want = planes(ImageOps.exif_transpose(Image.open(path)), (20, 12))
    assert_close(feed(path, [1, 3, 12, 20]), want)


@pytest.mark.parametrize("size", [(7, 9), (100, 64), (1, 1), (50, 5)])
def test_resizing_is_antialiased(tmp_path, feed, photo, size):
    got = feed(stored(photo, tmp_path / "p.png"), [1, 3, size[1], size[0]])
    assert_close(got, planes(photo, size))


def test_cropping_keeps_proportions(tmp_path, feed, photo):
    got = feed(stored(photo, tmp_path / "p.png"), [1, 3, 16, 16], "--resize", "crop")
    assert_close(got, planes(photo, (16, 16), (6.5, 0, 43.5, 37)))


def test_letterbox_keeps_proportions_and_fills_with_grey(tmp_path, feed, photo):
    got = feed(stored(photo, tmp_path / "p.png"), [1, 3, 25, 25], "--resize", "letterbox")
    want = np.full_like(got, 114 / 255)
    want[:, :, 3:21] = planes(photo, (25, 18))
    assert_close(got, want)


def test_layouts(tmp_path, feed, photo):
    path, want = stored(photo, tmp_path / "p.png"), planes(photo)
    assert_close(feed(path, ["n", 37, 50, 3]), want.transpose(0, 2, 3, 1))
    assert_close(feed(path, ["n", "c", "h", "w"]), want)
    assert_close(feed(path, [3, 37, 50]), want[0])
    assert_close(feed(path, [37, 50]), planes(photo.convert("L"))[0, 0], 0, BYTE)
    assert_close(feed(path, [1, 4, 37, 50]), planes(photo.convert("RGBA")))
    assert_close(feed(path, [1, 37, 50, 3], dtype="uint8"), np.asarray(photo)[None])


def test_normalizing(tmp_path, feed, photo):
    path, pixels, shape = stored(photo, tmp_path / "p.png"), planes(photo), [1, 3, 37, 50]
    mean, std = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    assert_close(feed(path, shape, "--normalize", "imagenet"), (pixels - mean) / std)
    assert_close(feed(path, shape, "--mean", "0.5", "--std", "0.5"), pixels * 2 - 1)
    caffe = feed(path, shape, "--bgr", "--pixel-range", 255, "--mean", "104,117,123")
    want = pixels[:, ::-1] * 255 - np.float32([104, 117, 123])[:, None, None]
    assert_close(caffe, want, 0, 1e-4)


@pytest.mark.parametrize(
    ("shape", "flags", "message"),
    [
        ([1, 784], [], "cannot take a picture"),
        ([1, 80, 30, 30], [], "cannot take a picture"),
        ([1, 1, 8, 8], ["--normalize", "imagenet"], "for 3 channels"),
        ([1, 3, 8, 8], ["--mean", "1,2"], "one for each"),
        ([1, 3, 8, 8], ["--mean", "123"], "--pixel-range 255"),
        ([1, 3, 8, 8], ["--std", "0"], "above 0"),
    ],
)
def test_what_cannot_be_right_is_refused(tmp_path, feed, photo, shape, flags, message):
    assert message in feed(stored(photo, tmp_path / "p.png"), shape, *flags, ok=2)


@pytest.mark.parametrize("name", ["p.jpg", "p.png"])
def test_a_cut_download_is_refused(tmp_path, feed, photo, name):
    path = stored(photo, tmp_path / name)
    path.write_bytes(path.read_bytes()[:-300])
    assert "cannot decode" in feed(path, [1, 3, 8, 8], ok=2)


@pytest.mark.parametrize("kind", ["WebP", "GIF", "BMP", "TIFF"])
def test_other_formats_are_named(tmp_path, feed, photo, kind):
    assert kind in feed(stored(photo, tmp_path / "p.jpg", format=kind), [1, 3, 8, 8], ok=2)


def test_a_picture_flag_that_has_no_effect_is_mentioned():
    args = ["run", DIGITS / "model.onnx", "--mean", "0.5", "-i"]
    assert "--mean is only for pictures" in tenon(*args, DIGITS / "calibration.npz").stderr
    assert not tenon(*args, DIGITS / "seven.png").stderr


def test_top_classes(tmp_path):
    args = ["run", DIGITS / "model.onnx", "-i", DIGITS / "seven.png"]
    lines = tenon(*args, "--top", 3, "--labels", DIGITS / "labels.txt").stdout.splitlines()
    assert len(lines) == 4
    assert lines[1].split()[::2] == ["7", "seven"]

    names = (DIGITS / "labels.txt").read_text()
    (tmp_path / "windows.txt").write_text(names + "\n", encoding="utf-8-sig", newline="\r\n")
    assert tenon(*args, "--labels", tmp_path / "windows.txt").stdout.splitlines()[:4] == lines
    (tmp_path / "shifted.txt").write_text("background\n" + names)
    assert "11 lines" in tenon(*args, "--labels", tmp_path / "shifted.txt", ok=2).stderr
