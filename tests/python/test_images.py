"""Images as people save them must give the pixels that Pillow gives."""

import struct

import numpy as np
import pytest
from command import call, failure, report, run
from onnx_models import model_of, node, normal
from PIL import Image, ImageOps
from tflite_builder import echo_model

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 41, 3), np.uint8)
PHOTO = Image.fromarray(PIXELS)


@pytest.fixture
def read(tmp_path):
    """What a model with this input shape is given for an image."""

    def read(file, *flags, shape=(1, None, None, 3), dtype="uint8"):
        return run(echo_model(tmp_path / "model.tflite", shape, dtype), file, flags=flags)[0][0]

    return read


@pytest.fixture
def photo(tmp_path):
    PHOTO.save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    assert np.abs(actual.astype(int) - np.asarray(expected)).max() <= 1


@pytest.mark.parametrize(
    ("format", "mode", "settings"),
    [
        *[("PNG", mode, {}) for mode in ["RGB", "RGBA", "L", "LA", "P", "1"]],
        ("PNG", "P", {"transparency": 0}),
        *[("BMP", mode, {}) for mode in ["RGB", "RGBA", "L", "P", "1"]],
        *[("JPEG", mode, {}) for mode in ["RGB", "L", "CMYK"]],
        ("JPEG", "RGB", {"progressive": True}),
    ],
)
def test_formats_are_told_by_content(read, tmp_path, format, mode, settings):
    file = tmp_path / "photo.JPG"
    PHOTO.convert(mode).save(file, format, **settings)
    assert_close(read(file), Image.open(file).convert("RGB"))


def test_sixteen_bits_are_scaled(read, tmp_path):
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    np.testing.assert_array_equal(read(tmp_path / "deep.png")[..., 1], PIXELS[..., 0])


def test_sixteen_bits_keep_their_levels(read, tmp_path):
    levels, file = (
        np.random.default_rng(0).integers(0, 65536, (6, 8), np.uint16),
        tmp_path / "a.png",
    )
    exif = Image.Exif()
    exif[0x0112] = 8
    Image.fromarray(np.rot90(levels, -1)).save(file, exif=exif)
    colour = read(file, shape=(1, 3, 6, 8), dtype="float32")
    np.testing.assert_allclose(colour, [levels / 257] * 3, rtol=1e-6)
    np.testing.assert_array_equal(read(file, shape=(1, 6, 8), dtype="int32"), levels)
    small = read(file, "--crop", 4, "--std", 255, shape=(1, 2, 3, 1), dtype="float32")[..., 0]
    expected = bilinear(Image.fromarray(np.float32(levels[1:5, 2:6] / 65535)), 2, 3)
    np.testing.assert_allclose(small, expected, atol=2e-6)


def test_a_second_exif_segment(read, tmp_path):
    exif, file = Image.Exif(), tmp_path / "a.jpg"
    exif[0x0112] = 6
    PHOTO.save(file, exif=exif)
    expected, content = ImageOps.exif_transpose(Image.open(file)), file.read_bytes()
    tables = content.index(b"\xff\xdb")
    file.write_bytes(content[:tables] + b"\xff\xe1\0\x10Exif" + bytes(10) + content[tables:])
    assert_close(read(file), expected)


@pytest.mark.parametrize("mode", ["RGB", "P", "1"])
@pytest.mark.parametrize(("longer_header", "gap"), [(0, 2), (0, 4000), (16, 0), (84, 6)])
def test_bmp_layouts(read, tmp_path, mode, longer_header, gap):
    file = tmp_path / "a.bmp"
    PHOTO.convert(mode).save(file)
    content = bytearray(file.read_bytes())
    [start] = struct.unpack_from("<I", content, 10)
    content[start:start] = b"\x55" * gap
    content[54:54] = bytes(longer_header)
    struct.pack_into("<II", content, 10, start + gap + longer_header, 40 + longer_header)
    file.write_bytes(content)
    np.testing.assert_array_equal(read(file), PHOTO.convert(mode).convert("RGB"))


@pytest.mark.parametrize("name", ["turned.jpg", "turned.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(read, tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    PHOTO.save(tmp_path / name, exif=exif)
    assert_close(read(tmp_path / name), ImageOps.exif_transpose(Image.open(tmp_path / name)))


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png", "cut.bmp"])
def test_truncated_images(tmp_path, name):
    file = tmp_path / name
    PHOTO.save(file)
    whole = file.read_bytes()
    model = echo_model(tmp_path / "model.tflite", (1, 8, 8, 3))
    for length in [20, len(whole) * 3 // 4, len(whole) - 20]:
        file.write_bytes(whole[:length])
        message = failure("run", model, file)
        assert name in message
        assert "damaged" in message


def bilinear(image, height, width):
    return image.resize((width, height), Image.Resampling.BILINEAR)


@pytest.mark.parametrize(
    ("size", "flags", "expected"),
    [
        ((7, 9), [], bilinear(PHOTO, 7, 9)),
        ((64, 50), [], bilinear(PHOTO, 64, 50)),
        ((10, 10), ["--crop", 10], PHOTO.crop((16, 10, 26, 20))),
        ((10, 10), ["--resize", 15], bilinear(PHOTO, 15, 20).crop((5, 2, 15, 12))),
        ((4, 6), ["--resize", "8x12", "--crop", 4, 6], bilinear(PHOTO, 8, 12).crop((3, 2, 9, 6))),
        ((5, 5), ["--crop", "80%"], bilinear(PHOTO.crop((4, 3, 37, 27)), 5, 5)),
        ((None, None), ["--resize", "12x7"], bilinear(PHOTO, 12, 7)),
    ],
)
def test_resizing_and_cropping(read, photo, size, flags, expected):
    assert_close(read(photo, *flags, shape=(1, *size, 3)), expected)


def on_grey(pixels, size, top, left):
    canvas = np.full((*size, 3), 114, np.uint8)
    pixels = np.asarray(pixels)
    canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    return canvas


@pytest.mark.parametrize(
    ("size", "flags", "expected"),
    [
        ((20, 20), [], on_grey(bilinear(PHOTO, 15, 20), (20, 20), 2, 0)),
        ((60, 101), [], on_grey(bilinear(PHOTO, 60, 82), (60, 101), 0, 9)),
        ((None, None), ["--resize", 20], on_grey(bilinear(PHOTO, 15, 20), (20, 20), 2, 0)),
        ((None, None), ["--resize", "30x45"], on_grey(PHOTO, (30, 45), 0, 2)),
        ((10, 14), ["--crop", 10], on_grey(PHOTO.crop((16, 10, 26, 20)), (10, 14), 0, 2)),
    ],
)
def test_letterbox(read, photo, size, flags, expected):
    assert_close(read(photo, "--letterbox", *flags, shape=(1, *size, 3)), expected)


def test_letterbox_pads_arrays_too_and_before_mean_and_std(read):
    flags = ["--letterbox", "--mean", 14, "--std", 4]
    actual = read(PIXELS[None], *flags, shape=(1, 3, 41, 41), dtype="float32")
    expected = (on_grey(PIXELS, (41, 41), 5, 0) - 14.0) / 4
    np.testing.assert_array_equal(actual, expected.transpose(2, 0, 1))


def test_arrays_of_pixels_are_resized_on_request(read):
    assert_close(read(PIXELS[None], "--resize", "7x9", shape=(1, 7, 9, 3)), bilinear(PHOTO, 7, 9))


def test_grey_and_channels_first_inputs(read, photo):
    grey = np.asarray(PHOTO.convert("L"))
    np.testing.assert_array_equal(read(photo, shape=(1, 30, 41, 1))[..., 0], grey)
    np.testing.assert_array_equal(read(photo, shape=(1, 30, 41)), grey)
    np.testing.assert_array_equal(read(photo, shape=(2, 3, 30, 41)), PIXELS.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("shape", "axes"), [((1, 30, 41, 3), (0, 1, 2)), ((1, 3, 30, 41), (2, 0, 1))]
)
def test_mean_and_std_are_in_the_order_of_the_model(read, photo, shape, axes):
    flags = ["--bgr", "--mean", "10,20,30", "--std", 1, 2, 4]
    expected = (PIXELS[..., ::-1] - [10, 20, 30]) / [1, 2, 4]
    actual = read(photo, *flags, shape=shape, dtype="float32")
    np.testing.assert_array_equal(actual, expected.transpose(axes))


@pytest.mark.parametrize(
    ("shape", "flags", "cause"),
    [
        ((1, 640), [], "not that of a grey or colour image"),
        ((1, 8, 8, 3), ["--crop", 35], "cannot crop 35x35"),
        ((1, 20000, 20000, 3), [], "limit of 268435456 pixels"),
        ((1, 8, 8, 3), ["--mean", "1,2"], "3 channel(s)"),
        ((1, 8, 8, 1), ["--bgr"], "3 channels"),
    ],
)
def test_options_that_do_not_fit(photo, shape, flags, cause):
    assert cause in failure("run", echo_model(photo.with_suffix(".tflite"), shape), photo, *flags)


def test_stray_files_in_a_folder(tmp_path):
    model = echo_model(tmp_path / "model.tflite", (1, 1, 1, 3))
    folder = tmp_path / "my photos"
    for name in ["__MACOSX", ".ipynb_checkpoints"]:
        (folder / name).mkdir(parents=True)
        (folder / name / "a.jpg").write_text("not an image")
    assert "no JPEG, PNG or BMP" in failure("eval", model, "--data", folder)

    for name in ["a.JPG", "é.Png", "c.jpeg", "d.gif"]:
        PHOTO.save(folder / name)
    for name in [".DS_Store", "._a.JPG", "Thumbs.db", "notes.txt"]:
        (folder / name).write_text("not an image")
    (folder / "loop").symlink_to(folder)
    assert report("eval", model, "--data", folder)["samples"] == 3
    assert "d.gif" in call("eval", model, "--data", folder).stderr

    (folder / "z.jpg").write_text("<html>")
    assert "z.jpg: this is not a JPEG" in failure("eval", model, "--data", folder)


def open_size_model(path, nodes, constants):
    model = model_of(nodes, {"x": [1, 3, "height", "width"]}, constants)
    path.write_bytes(model.SerializeToString())
    return path


HALVES_AND_DOUBLES = [
    node("MaxPool", ["x"], ["small"], kernel_shape=[4, 4], strides=[4, 4]),
    node("Resize", ["small", "", "scales"], ["large"]),
    node("Add", ["x", "large"], ["y"]),
]
FLATTENS = [node("Flatten", ["x"], ["flat"]), node("MatMul", ["flat", "weights"], ["y"])]


@pytest.mark.parametrize(
    ("nodes", "constants", "size"),
    [
        (HALVES_AND_DOUBLES, {"scales": np.float32([1, 1, 4, 4])}, "32x32"),
        (FLATTENS, {"weights": normal(3 * 96 * 96, 2)}, "96x96"),
    ],
)
def test_an_open_size_that_does_not_fit_asks_to_resize(tmp_path, photo, nodes, constants, size):
    model = open_size_model(tmp_path / "model.onnx", nodes, constants)
    quantize = ("quantize", model, "--data", photo, "-o", tmp_path / "int8.onnx")
    for command in (("run", model, photo), quantize):
        message = failure(*command)
        assert 'input "x" is an image of 30x41' in message
        assert "give both to --resize" in message
        assert f"{size} would fit" in message
        assert "The cause: node" in message
        call(*command, "--resize", size)


def test_an_image_too_large_for_memory_asks_to_resize(tmp_path, photo):
    nodes = [node("Conv", ["x", "weights"], ["y"])]
    model = open_size_model(tmp_path / "model.onnx", nodes, {"weights": normal(512, 3, 1, 1)})
    message = failure("run", model, photo, "--max-memory", "1M")
    assert "give both to --resize" in message
    assert "would fit" not in message
