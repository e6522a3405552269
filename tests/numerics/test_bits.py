"""The bit helpers against Python's unbounded integers and binary text."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from fraction_twin import MODES, Fixed, convert
from number_arrays import from_codes, numbers

from refmodel import cast
from refmodel.errors import BadArgument
from refmodel.numerics import bits
from refmodel.numerics.rounding import divide_rounded, shift_right_rounded

WIDTHS = range(1, 65)


def samples(dtype):
    """Powers of two with their neighbours, of both signs, and some others."""
    limits, draw = np.iinfo(dtype), random.Random(1)
    values = {sign * 2**power + step for power in range(65) for sign in (1, -1) for step in (-1, 0, 1)}
    values |= {draw.randint(limits.min, limits.max) for _ in range(20)}
    return np.array(sorted(each for each in values if limits.min <= each <= limits.max), dtype)


@pytest.fixture(params=["int8", "uint16", "int32", "int64", "uint64"])
def values(request):
    return samples(request.param)


def digits(value, width):
    return format(value % 2**width, f"0{width}b")


def test_limits_and_masks():
    for width in WIDTHS:
        assert bits.mask(width) == bits.maximum_value(width, signed=False) == int("1" * width, 2)
        assert bits.minimum_value(width, signed=False) == 0
        assert (bits.minimum_value(width), bits.maximum_value(width)) == (-(2 ** (width - 1)), 2 ** (width - 1) - 1)
    assert bits.mask(0) == 0


@pytest.mark.parametrize("signed", [True, False])
def test_saturate_and_wrap(values, signed):
    for width in WIDTHS:
        target = Fixed(width, signed)
        clamped = [min(max(each, target.lowest), target.highest) for each in numbers(values)]
        patterns = [digits(each, width) for each in numbers(values)]
        assert numbers(bits.saturate(values, width, signed)) == clamped
        assert numbers(bits.wrap(values, width, signed)) == [
            int(each, 2) - (2**width if signed and each[0] == "1" else 0) for each in patterns
        ]


def test_minus_forty_saturated_to_five_bits_reads_as_240():
    assert bits.saturate(-40, 5) == -16
    assert bits.wrap(bits.saturate(-40, 5), 8, signed=False) == 240


def test_python_integers_of_any_size():
    assert numbers(bits.saturate([-(2**90), 5, 2**90], 64)) == [-(2**63), 5, 2**63 - 1]
    assert numbers(bits.wrap([-1, 2**63 + 1], 64, signed=False)) == [2**64 - 1, 2**63 + 1]
    assert numbers(bits.bit([0, 2**63 + 1], 0)) == [0, 1]
    assert numbers(bits.ceiling_divide([1, 2**64 - 1], 2)) == [1, 2**63]
    assert numbers(bits.integer_log2([1, 2**64 - 1])) == [0, 63]
    assert numbers(bits.count_leading_zeros([1, 2**63 + 1])) == [63, 0]
    assert numbers(bits.saturate([], 8)) == []


def test_counts_and_twos_complement(values):
    for width in (*WIDTHS, None):
        size = width or 8 * values.itemsize
        patterns = [digits(each, size) for each in numbers(values)]
        assert numbers(bits.count_ones(values, width)) == [each.count("1") for each in patterns]
        assert numbers(bits.count_leading_zeros(values, width)) == [size - len(each.lstrip("0")) for each in patterns]
        assert numbers(bits.count_leading_ones(values, width)) == [size - len(each.lstrip("1")) for each in patterns]
        assert numbers(bits.twos_complement(values, size)) == [-each % 2**size for each in numbers(values)]


def test_bit_fields(values):
    patterns = [digits(each, 64) for each in numbers(values)]
    for high, low in [(0, 0), (7, 4), (31, 0), (40, 9), (63, 0), (63, 32), (63, 63)]:
        assert numbers(bits.bit_field(values, high, low)) == [int(each[63 - high : 64 - low], 2) for each in patterns]
        assert numbers(bits.bit(values, high)) == [int(each[63 - high]) for each in patterns]


def test_integer_log2(values):
    sizes = values[values >= 0]
    assert numbers(bits.integer_log2(sizes)) == [len(f"{each:b}") - 1 for each in numbers(sizes)]


def test_shifts_in_both_directions(values):
    word = Fixed(64, values.dtype != np.uint64)
    for amount in (-200, -64, -63, -9, -1, 0, 1, 9, 63, 64, 200):
        expected = [convert(each * Fraction(2) ** amount, word, "down", "wrap") for each in numbers(values)]
        assert numbers(bits.shift(values, amount)) == expected
    assert numbers(bits.shift(12, [-2, 0, 2])) == [3, 12, 48]


@pytest.mark.parametrize("step", [1, 3, 8, 1000])
def test_ceiling_division_and_multiples(values, step):
    values = values[(values < 2**63 - step) & (values > step - 2**63)]
    quotients = [Fraction(each, step) for each in numbers(values)]
    assert numbers(bits.ceiling_divide(values, step)) == [math.ceil(each) for each in quotients]
    assert numbers(bits.round_up_to_multiple(values, step)) == [math.ceil(each) * step for each in quotients]
    assert numbers(bits.round_down_to_multiple(values, step)) == [math.floor(each) * step for each in quotients]


def test_bits_to_bytes():
    assert numbers(bits.bits_to_bytes([0, 1, 8, 9, 48])) == [0, 1, 1, 2, 6]


@pytest.mark.parametrize("rounding", [each for each in MODES if each != "stochastic"])
def test_rounded_shifts_and_quotients(rounding):
    values, word = samples("int64")[1:], Fixed(64)
    for amount in (0, 1, 2, 31, 62, 63, 64, 70):
        expected = [convert(Fraction(each, 2**amount), word, rounding) for each in numbers(values)]
        assert numbers(shift_right_rounded(values, amount, rounding)) == expected
    for divisor in (1, -1, 2, -2, 6, -7, 2**62):
        expected = [convert(Fraction(each, divisor), word, rounding) for each in numbers(values)]
        assert numbers(divide_rounded(values, np.array(divisor), rounding)) == expected


def test_bf16_by_truncation():
    codes = [0, 0x80000001, 0x3F80FFFF, 0xBF818000, 0x3F810000, 0x7F7FFFFF, 0x7F800000, 0x7FC00000]
    values = from_codes(codes, "fp32")
    assert numbers(bits.truncate_to_bf16(values).view(np.uint32)) == [code - code % 2**16 for code in codes]
    assert numbers(cast(values, "bf16", rounding="toward_zero").view(np.uint16)) == [code >> 16 for code in codes]
    assert numbers(bits.is_valid_bf16(values)) == [code % 2**16 == 0 for code in codes]


def test_only_raw_truncation_loses_a_nan_with_a_low_payload():
    nan = from_codes([0x7F800001], "fp32")
    assert numbers(bits.truncate_to_bf16(nan)) == [math.inf]
    assert math.isnan(*numbers(cast(nan, "bf16", rounding="toward_zero")))


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        (bits.saturate, (1, 0), "1 to 64 bits"),
        (bits.wrap, (1, 65), "1 to 64 bits"),
        (bits.count_ones, (1, 65), "1 to 64 bits"),
        (bits.saturate, (1.5, 8), "expected integers"),
        (bits.bit_field, (1, 3, 4), "low <= high"),
        (bits.bit, (1, 64), "high <= 63"),
        (bits.integer_log2, ([4, -1],), "negative"),
        (bits.ceiling_divide, (1, [1, 0]), "division by zero"),
        (bits.round_down_to_multiple, (1, 0), "division by zero"),
    ],
)
def test_refusals(function, arguments, words):
    with pytest.raises(BadArgument, match=words):
        function(*arguments)
