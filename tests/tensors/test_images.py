import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from target_twins import to_float

from refmodel import ops
from refmodel.errors import BadArgument
from refmodel.numerics.dialects import NotEstablished
from refmodel.tensors import filters
from refmodel.tensors.images import IMAGE_FORMATS, Image

LUMA, BLUE, RED = [[1, 2, 3, 4], [5, 6, 7, 8]], [[10, 11]], [[20, 21]]


@pytest.mark.parametrize(
    ("format", "rows", "packed"),
    [
        ("NV12", 1, [1, 2, 3, 4, 5, 6, 7, 8, 10, 20, 11, 21]),
        ("NV21", 1, [1, 2, 3, 4, 5, 6, 7, 8, 20, 10, 21, 11]),
        ("IYUV", 1, [1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 20, 21]),
        ("YUYV422", 2, [1, 10, 2, 20, 3, 11, 4, 21, 5, 10, 6, 20, 7, 11, 8, 21]),
        ("UYVY422", 2, [10, 1, 20, 2, 11, 3, 21, 4, 10, 5, 20, 6, 11, 7, 21, 8]),
    ],
)
def test_packing(format, rows, packed):
    assert list(Image.from_channels({"Y": LUMA, "U": BLUE * rows, "V": RED * rows}, format).pack()) == packed
    image = Image.unpack(bytes(packed), format, 4, 2)
    assert [image.channel(name).tolist() for name in "YUV"] == [LUMA, BLUE * rows, RED * rows]
    assert image.convert("YUV444").channel("V").tolist() == [[20, 20, 21, 21]] * 2


def test_wide_pixels_are_little_endian():
    assert Image.unpack(b"\x80\x3f\x00\xc0", "bfloat16", 2, 1).channel("C").tolist() == [[1, -2]]
    assert Image(np.int16([[1, -2]]), "S16").pack() == b"\x01\x00\xfe\xff"


def test_sizes_and_planes():
    sizes = {"U8": 1, "BFLOAT16": 2, "UV88": 2, "YUYV422": 2, "UYVY422": 2, "RGB888": 3, "RGBA8888": 4, "F32": 4}
    assert {name: IMAGE_FORMATS[name].pixel_size for name in sizes} == sizes
    assert [IMAGE_FORMATS[name].plane_index("V") for name in ("NV12", "NV21", "IYUV", "YUV444")] == [1, 1, 2, 2]
    assert IMAGE_FORMATS["NV12"].plane_shapes(6, 4) == [(4, 6), (2, 3, 2)]


def times(value, constant):
    return to_float(value * to_float(Fraction(constant)))


def stored(*values):
    return [min(max(math.floor(to_float(value)), 0), 255) for value in values]


def yuv_slowly(red, green, blue):
    luma = to_float(to_float(times(red, "0.2126") + times(green, "0.7152")) + times(blue, "0.0722"))
    return stored(luma, times(to_float(blue - luma), "0.5389") + 128, times(to_float(red - luma), "0.635") + 128)


def rgb_slowly(luma, u, v):
    green = to_float(times(u - 128, "-0.1873") + times(v - 128, "-0.4681"))
    return stored(luma + times(v - 128, "1.5748"), luma + green, luma + times(u - 128, "1.8556"))


def test_colours_agree_with_fractions():
    corners, greys = list(itertools.product((0, 255), repeat=3)), [[level] * 3 for level in range(256)]
    pixels = np.uint8([[*corners, *greys, *np.random.default_rng(3).integers(0, 256, (200, 3))]])
    yuv = [yuv_slowly(*pixel) for pixel in pixels[0].tolist()]
    assert np.dstack(Image(pixels, "RGB888").convert("YUV444").planes)[0].tolist() == yuv
    assert Image(pixels, "RGB888").convert("U8").planes[0].tolist() == [[each[0] for each in yuv]]
    (rgba,) = ops.color_convert(tuple(np.moveaxis(pixels, -1, 0)), "YUV444", "RGBA8888")
    assert rgba[0].tolist() == [[*rgb_slowly(*pixel), 255] for pixel in pixels[0].tolist()]


def test_chroma_is_averaged_up_across_and_down_between_rows():
    pixels = np.random.default_rng(4).integers(0, 256, (2, 40, 4), np.uint8)
    top, bottom = ([yuv_slowly(*pixel[:3])[1] for pixel in row] for row in pixels.tolist())
    expected = [sum(math.ceil(sum(row[at : at + 2]) / 2) for row in (top, bottom)) // 2 for at in range(0, 40, 2)]
    assert Image(pixels, "RGBA8888").convert("NV21").planes[1][0, :, 1].tolist() == expected
    rows = Image.unpack(bytes([0, 1, 0, 255, 0, 2, 0, 254]), "YUYV422", 2, 2)
    assert list(rows.convert("IYUV").pack()) == [0, 0, 0, 0, 1, 254]


@pytest.mark.parametrize("pair", [("RGB888", "YUYV422"), ("YUV444", "NV12"), ("U8", "RGB888"), ("UV88", "U8")])
def test_a_conversion_with_no_rule_is_refused(pair):
    image = Image([np.zeros(shape, np.uint8) for shape in IMAGE_FORMATS[pair[0]].plane_shapes(2, 2)], pair[0])
    with pytest.raises(NotEstablished, match=pair[1]):
        image.convert(pair[1])


@pytest.mark.parametrize("border", filters.BORDERS)
@pytest.mark.parametrize("format", ["uint8", "int16"])
def test_the_filter_agrees_with_loops(border, format):
    random = np.random.default_rng(5)
    image, matrix = random.integers(0, 256, (6, 9), np.uint8), random.integers(-900, 900, (3, 5), np.int16)

    def pixel(row, column):
        inside = min(max(row, 0), 5), min(max(column, 0), 8)
        return int(image[inside]) if inside == (row, column) or border == "REPLICATE" else 77

    expected = np.zeros(image.shape, int)
    for row, column in np.ndindex(image.shape):
        total = sum(pixel(row + y - 1, column + x - 2) * int(matrix[y, x]) for y, x in np.ndindex(3, 5))
        expected[row, column] = math.trunc(Fraction(total, 900 if format == "uint8" else 7))
    expected = np.clip(
        expected[1:-1, 2:-2] if border == "UNDEFINED" else expected,
        *np.array([0, 255] if format == "uint8" else [-32768, 32767]),
    )
    result = ops.image_filter(image, matrix, 900 if format == "uint8" else 7, border, 77, dtype=format)
    assert result.dtype == format and np.array_equal(result, expected)


def test_a_reciprocal_of_the_scale_falls_short():
    image, matrix = np.ones((3, 3), np.uint8), [[5, 5, 5], [5, 1, 5], [5, 5, 5]]
    assert [filters.filter_image(image, matrix, reciprocal=each)[1, 1] for each in (False, True)] == [1, 0]
    assert [filters.matrix_scale(each) for each in ([[1, -1]], [[-3, -4]])] == [1, 7]


def test_separation():
    assert filters.separate_matrix([[2, 3, 2], [2, 2, 2], [2, 2, 2]]) is None
    assert filters.separate_matrix(np.zeros((3, 3), int)) is None
    column, row = filters.separate_matrix([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    assert (column.tolist(), row.tolist()) == ([-1, -2, -1], [1, 0, -1])
    random = np.random.default_rng(6)
    drawn = [np.outer(*random.integers(-2, 3, (2, 3))) * 3 + (random.random((3, 3)) < 0.1) for _ in range(300)]
    for matrix in [*drawn, np.array([[0, 0], [-32768, 1]]), np.array([[-32768, -32768]]), np.array([[-1, -32768]])]:
        split = filters.separate_matrix(matrix)
        assert (split is not None) == (np.linalg.matrix_rank(matrix) == 1)
        assert split is None or np.array_equal(np.outer(split[0].astype(int), split[1]), matrix)


def test_accumulator_sizes():
    sizes = {(257,): "uint16", (258,): "int32", (128, -128): "int16", (129, -1): "int32", (1, -129): "int32"}
    assert {row: filters.accumulator_format([row]).name for row in sizes} == sizes
    for column, row, names in [
        ([1, 2, 1], [16, 32, 16], ["uint16", "uint16"]),
        ([1, 3, 1], [16, 32, 16], ["uint16", "int32"]),
        ([-1, 0, 1], [1, 2, 1], ["int16", "int16"]),
        ([-8, 0, 9], [-8, 0, 8], ["int16", "int32"]),
        ([32767], [32767], ["int32", "int64"]),
    ]:
        assert [each.name for each in filters.separable_accumulator_formats(column, row)] == names


def test_output_sizes():
    assert [filters.output_size(8, 3, 2, 0, rounding) for rounding in ("floor", "ceiling")] == [3, 4]
    assert [filters.output_size(8, 3, 2, (0, 1), rounding) for rounding in ("floor", "ceiling")] == [4, 4]
    assert filters.output_size(8, 3, dilation=2, pad=1) == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Image(np.zeros((3, 2, 3), np.uint8), "RGB888").convert("NV12"), "whole blocks of 2x2"),
        (lambda: Image(np.zeros((2, 2), np.uint8), "NV12"), "planes of shape"),
        (lambda: Image(np.array([[256]]), "U8"), "cannot hold"),
        (lambda: Image.unpack(b"123", "NV12", 2, 2), "takes 6 bytes"),
        (lambda: Image.unpack(b"123", "RGB", 1, 1), "RGB888"),
        (lambda: Image.unpack(b"123", "RGB888", 1, 1).channel("A"), "channel of RGB888"),
        (lambda: IMAGE_FORMATS["NV12"].pixel_size, "2 planes"),
        (lambda: filters.filter_image([[1]], [[1]]), "each side"),
        (lambda: filters.filter_image([[1]], np.ones((3, 3)), border="UNDEFINED"), "does not fit"),
        (lambda: filters.output_size(4, 3, 0), "stride"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(BadArgument, match=message):
        call()
