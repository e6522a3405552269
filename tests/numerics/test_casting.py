"""`cast` against its slow twin on fractions."""

import itertools
import math
import random
import struct
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from fraction_twin import FLOATS, MODES, USER_FLOATS, Fixed, Float, convert
from number_arrays import array_of, assert_same, from_codes, numbers

from refmodel import cast
from refmodel.errors import BadArgument
from refmodel.numerics.casting import TABLE_THRESHOLD, representable
from refmodel.numerics.encoding import decode

EVERY_FLOAT = (*FLOATS.values(), *USER_FLOATS)
NARROW = [each for each in EVERY_FLOAT if each.bits <= 16]
SUBNORMAL_MODES = ("keep", "flush", "flush_inputs", "flush_outputs")
NOISE_WIDTHS = (1, 3, 16, 32, 64)
QUICK_WIDTHS = (1, 8, 24, 25, 54, 64)


def formats(records, quick):
    """One test per format. Those that are not `quick` are slow."""
    return [pytest.param(each, id=each.name, marks=() if quick(each) else pytest.mark.slow) for each in records]


def integers_of_every_width():
    records = [Fixed(bits, signed) for bits in range(1, 65) for signed in (True, False)]
    return formats(records, lambda each: each.bits in QUICK_WIDTHS)


def built_in(format):
    return format.name in FLOATS


def check(values, source, target, *, settings=None, large=False):
    """Compare every rounding mode under each (overflow, subnormals) setting.

    With `large`, the values are also repeated until the array is long enough for the table paths.
    """
    given = numbers(values)
    is_float = isinstance(source, Float)
    kept = [target.locate(each if is_float else source.real(each)) for each in given]
    tiny = float(source.smallest_normal) if is_float else 0
    flushed = [
        target.locate(source.flushed(each)) if abs(each) < tiny else place
        for each, place in zip(given, kept, strict=True)
    ]
    if settings is None:
        has_subnormals = is_float or isinstance(target, Float)
        settings = [(each, "keep") for each in target.overflow_modes]
        settings += zip(itertools.cycle((None, "saturate")), SUBNORMAL_MODES[1:] if has_subnormals else ())
    draw = random.Random(target.name + source.name)
    for (overflow, subnormals), rounding in itertools.product(settings, MODES):
        places = flushed if subnormals in ("flush", "flush_inputs") else kept
        options = {"rounding": rounding, "overflow": overflow, "subnormals": subnormals, "source": source.name}
        flush, note = subnormals in ("flush", "flush_outputs"), f"to {target.name} with {options}"
        noise = [0] * len(places)
        if rounding == "stochastic":
            width = draw.choice(NOISE_WIDTHS)
            bits = [deciding_noise(place.rest, width, draw) for place in places]
            noise = [Fraction(each, 1 << width) for each in bits]
            options |= {"random_bits": np.array(bits, np.uint64), "random_width": width}
        expected = [target.settle(at, rounding, overflow, flush, each) for at, each in zip(places, noise, strict=True)]
        actual = cast(values, target.name, **options)
        assert_same(actual, expected, given, note)
        if large and rounding != "stochastic":
            repeated = cast(np.resize(values, TABLE_THRESHOLD + values.size), target.name, **options)
            assert repeated.dtype == actual.dtype
            assert_same(repeated[: values.size], expected, given, f"large, {note}")
            assert repeated.tobytes() == np.resize(repeated[: values.size], repeated.size).tobytes(), note


def deciding_noise(rest, width, draw):
    """The least random bits that carry, or one less."""
    carrying = (1 << width) - (rest.numerator << width) // rest.denominator
    return min(carrying - draw.getrandbits(1), (1 << width) - 1)


def telling_codes(format, count=4):
    """Codes at zero, at both ends of the subnormals, around one, at the top, and a few others."""
    one, draw = format.locate(1).below, random.Random(format.name)
    middles = (0, format.first_normal, 2 * format.first_normal, one, format.top)
    codes = {middle + step for middle in middles for step in (-2, -1, 0, 1)}
    codes |= {draw.randint(0, format.top) for _ in range(count)}
    return sorted(code for code in codes if 0 <= code <= format.top)


def marks_of(format, codes):
    """Each code's value, the tie above it, and the first value past the format."""
    ends = [(format.magnitude(code), format.magnitude(code + 1)) for code in codes]
    return [mark for low, high in ends for mark in (low, (low + high) / 2)] + [format.magnitude(format.top + 1)]


def integer_marks(format):
    raws = {0, 1, 2, format.highest // 3, format.highest - 1, format.highest, format.highest + 1, 2**format.bits}
    raws |= {3 * 2**format.bits + 2 ** (format.bits - 1)}
    return [format.real(raw + half) for raw in sorted(raws) for half in (0, Fraction(1, 2))]


def floats_around(marks, source):
    """The source's values at and on both sides of each mark, with both signs, and its own extremes."""
    codes = {0, 1, source.first_normal - 1, source.first_normal, source.top, source.top + 1, source.top + 2}
    for mark in marks:
        below = min(source.locate(mark).below, source.top)
        codes |= {max(below - 1, 0), below, below + 1}
    return from_codes([sign << (source.bits - 1) | code for sign in (0, 1) for code in sorted(codes)], source.name)


def raws_around(marks, source):
    raws = {source.lowest, source.lowest + 1, source.highest - 1, source.highest}
    raws |= {sign * source.locate(mark).below + step for mark in marks for sign in (1, -1) for step in (-1, 0, 1)}
    held = sorted(raw for raw in raws if source.lowest <= raw <= source.highest)
    size = next(size for size in (8, 16, 32, 64) if size >= source.bits)
    return array_of(held, Fixed(size, source.signed).name)


def every_code(format):
    if isinstance(format, Fixed):
        return raws_around([format.real(raw) for raw in range(0, 2**format.bits, 3)], format)
    return decode(np.arange(1 << format.bits), format.name)


@pytest.mark.parametrize(("name", "letter"), [("fp16", "e"), ("fp32", "f")])
def test_the_twin_agrees_with_pythons_own_narrowing(name, letter):
    format = FLOATS[name]
    values = numbers(floats_around(marks_of(format, telling_codes(format, 200)), FLOATS["fp64"]))
    values = [each for each in values if abs(each) <= format.largest]
    expected = [struct.unpack(letter, struct.pack(letter, each))[0] for each in values]
    assert_same(np.array([convert(each, format) for each in values]), expected, values)


@pytest.mark.parametrize("source", ["fp64", "fp32"])
@pytest.mark.parametrize("target", formats(EVERY_FLOAT, lambda each: built_in(each) or each.bits < 8))
def test_floats_at_the_edges_of_a_float(source, target):
    check(floats_around(marks_of(target, telling_codes(target)), FLOATS[source]), FLOATS[source], target)


@pytest.mark.parametrize("source", ["fp64", "fp32"])
@pytest.mark.parametrize("target", formats(NARROW, lambda each: built_in(each) and each.bits <= 8))
def test_every_code_and_both_neighbours_of_every_tie(source, target):
    values = floats_around(marks_of(target, range(target.top + 1)), FLOATS[source])
    check(values, FLOATS[source], target, settings=[(None, "keep")])


# The quick ones lie on either side of what float32's top half can decide, in precision and in range.
@pytest.mark.parametrize(
    "target", formats(EVERY_FLOAT, lambda each: each.name.startswith(("fp8e4m3", "bf16", "e6m5", "e6m6", "e8m5")))
)
def test_large_float32_arrays(target):
    codes = range(target.top + 1) if target.bits <= 8 else telling_codes(target, 40)
    values = floats_around(marks_of(target, codes), FLOATS["fp32"])
    check(values, FLOATS["fp32"], target, settings=[(None, "keep"), ("saturate", "flush")], large=True)


@pytest.mark.parametrize(
    "source", formats([each for each in NARROW if each.bits <= 8] + [Fixed(8), Fixed(8, False, 3)], lambda each: False)
)
def test_every_code_of_a_byte_as_the_source(source):
    for target in (FLOATS["fp16"], FLOATS["fp8e5m2fnuz"], FLOATS["fp4e2m1"], Fixed(8, True, 2)):
        check(every_code(source), source, target, settings=[(None, "keep"), ("saturate", "flush")])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "target"),
    [
        (FLOATS["fp16"], FLOATS["bf16"]),
        (FLOATS["fp16"], FLOATS["fp8e4m3"]),
        (FLOATS["fp16"], Fixed(8)),
        (FLOATS["bf16"], FLOATS["fp16"]),
        (FLOATS["bf16"], FLOATS["fp8e5m2"]),
        (FLOATS["bf16"], Fixed(32)),
        (Fixed(16), FLOATS["bf16"]),
        (Fixed(16, False, 9), Fixed(8, True, 2)),
    ],
    ids=lambda each: each.name,
)
def test_every_code_of_16_bits_as_the_source(source, target):
    check(every_code(source), source, target, settings=[(None, "keep")], large=True)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (FLOATS["fp16"], FLOATS["fp8e4m3"]),
        (FLOATS["bf16"], Fixed(8)),
        (FLOATS["fp8e5m2"], FLOATS["fp4e2m1"]),
        (Fixed(16, True, 6), FLOATS["fp8e5m2"]),
        (Fixed(8), Fixed(4, False)),
    ],
    ids=lambda each: each.name,
)
def test_large_narrow_arrays_under_each_setting(source, target):
    marks = integer_marks(target) if isinstance(target, Fixed) else marks_of(target, telling_codes(target))
    check((floats_around if isinstance(source, Float) else raws_around)(marks, source), source, target, large=True)


@pytest.mark.parametrize("target", formats(EVERY_FLOAT, lambda each: each.name in ("fp64", "fp32", "bf16", "e8m0")))
def test_long_integers_round_once_into_a_float(target):
    binades = [target.locate(2**power).below for power in (0, 11, 24, 52, 53, 54, 62, 63, 64)]
    codes = {min(max(code + step, 0), target.top) for code in binades for step in (-1, 0, 1)}
    marks = marks_of(target, sorted(codes | set(telling_codes(target, 0))))
    for source in (Fixed(64), Fixed(64, False), Fixed(54, False), Fixed(32), Fixed(64, True, 70), Fixed(60, True, -9)):
        check(raws_around(marks, source), source, target, settings=[(None, "keep"), ("saturate", "flush")])


@pytest.mark.parametrize("target", integers_of_every_width())
def test_floats_into_integers_and_fixed_point(target):
    for point, name in itertools.product((0, target.bits - 1, -5), ("fp64", "fp32")):
        format, source = Fixed(target.bits, target.signed, point), FLOATS[name]
        settings = [(None, "keep"), ("wrap", "flush_inputs")]
        check(floats_around(integer_marks(format), source), source, format, settings=settings)


@pytest.mark.parametrize("point", [-128, -60, 60, 126, 127, 128])
@pytest.mark.parametrize("name", ["fp64", "fp32"])
def test_floats_into_fixed_point_with_a_distant_point(name, point):
    for target in (Fixed(16, True, point), Fixed(64, False, point)):
        check(floats_around(integer_marks(target), FLOATS[name]), FLOATS[name], target)


@pytest.mark.parametrize("target", integers_of_every_width())
def test_between_integers_and_fixed_point(target):
    for signed, point in itertools.product((True, False), (0, 1, 7, 63, 64, 65, 128, -1, -7, -63, -64, -128)):
        source = Fixed(64, signed, point)
        check(raws_around(integer_marks(target), source), source, target)


@pytest.mark.parametrize("source", integers_of_every_width())
def test_every_width_as_the_source(source):
    values = raws_around(integer_marks(source), source)
    for target in (Fixed(64), Fixed(64, False), Fixed(13, True, -3), Fixed(33, False, 5), FLOATS["fp32"]):
        check(values, source, target, settings=[(each, "keep") for each in target.overflow_modes])


def test_float64_is_not_narrowed_through_float32():
    just_past_a_tie = 1 + 2.0**-8 + 2.0**-40
    assert numbers(cast(just_past_a_tie, "bf16")) == [1 + 2.0**-7]
    assert numbers(cast(np.int64(2**60 + 2**36 + 1), "fp32")) == [2.0**60 + 2.0**37]


def test_a_list_of_long_integers_is_not_read_as_floats():
    assert numbers(cast([1, 2**63 + 1], "uint64")) == [1, 2**63 + 1]
    with pytest.raises(BadArgument, match="no integer type holds"):
        cast([-1, 2**63 + 1], "uint64")


def test_bool_is_whether_a_value_is_not_zero():
    values = np.array([0.0, -0.0, 1e-45, 0.25, -np.inf, np.nan], np.float32)
    assert numbers(cast(values, "bool")) == [False, False, True, True, True, True]
    assert numbers(cast(values, "bool", subnormals="flush")) == [False, False, False, True, True, True]
    assert numbers(cast(np.array([0, 256, -(2**63)]), "bool")) == [False, True, True]
    assert numbers(cast([False, True], "fp8e4m3")) == [0.0, 1.0]
    assert numbers(cast([False, True], "fixed8.4")) == [0, 16]


def test_stochastic_rounding_is_unbiased_over_all_random_bits():
    value = -(1 + Fraction(77, 256) / 128)
    results = cast(float(value), "bf16", rounding="stochastic", random_bits=np.arange(256, dtype=np.uint8))
    assert sum(map(Fraction, numbers(results))) / 256 == value


@pytest.mark.parametrize("size", [24, 2 * TABLE_THRESHOLD])
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", ">f8", ">i2", "i1"])
def test_any_strides_and_byte_order(dtype, size):
    whole = (np.arange(2 * size) % 23 - 11).astype(dtype)
    view = whole.reshape(4, -1)[::-1, ::2].T
    view.flags.writeable = False
    result = cast(view, "fp8e5m2")
    rounded = np.array([convert(each, FLOATS["fp8e5m2"]) for each in range(-11, 12)])
    assert result.dtype == ml_dtypes.float8_e5m2
    assert np.array_equal(result.astype(np.float64), rounded[view.astype(int) + 11])


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 1, 1)])
@pytest.mark.parametrize("format", ["fp32", "tf32", "int5", "bool"])
def test_the_shape_is_kept_and_the_result_is_a_copy(shape, format):
    values = np.ones(shape, np.float32)
    result = cast(values, format)
    assert isinstance(result, np.ndarray)
    assert result.shape == shape
    assert not np.shares_memory(result, values)


@pytest.mark.parametrize("source", [FLOATS["fp64"], FLOATS["fp32"], Fixed(64), Fixed(64, False)], ids=lambda f: f.name)
def test_representable(source):
    for target in (
        *EVERY_FLOAT,
        Fixed(1),
        Fixed(32),
        Fixed(64),
        Fixed(64, False),
        Fixed(8, True, 7),
        Fixed(9, True, -3),
    ):
        is_fixed = isinstance(target, Fixed)
        marks = integer_marks(target) if is_fixed else marks_of(target, telling_codes(target, 0))
        values = (floats_around if isinstance(source, Float) else raws_around)(marks, source)
        expected = []
        for each in numbers(values):
            nearest = target.real(convert(each, target)) if is_fixed else convert(each, target)
            expected.append(nearest == each or (math.isnan(each) and math.isnan(nearest)))
        assert_same(representable(values, target.name), expected, numbers(values), target.name)


@pytest.mark.parametrize(
    ("values", "format", "options", "words"),
    [
        (1.0, "fp16", {"rounding": "nearest"}, "unknown rounding mode"),
        (1.0, "fp16", {"overflow": "clip"}, "unknown overflow mode"),
        (1.0, "fp16", {"subnormals": True}, "unknown subnormal mode"),
        (1.0, "fp16", {"overflow": "wrap"}, "only integers and fixed point wrap"),
        (1.0, "int8", {"overflow": "infinity"}, "neither infinity nor NaN"),
        (1.0, "fp4e2m1", {"overflow": "infinity"}, "neither infinity nor NaN"),
        (1.0, "fp16", {"source": "fixed8.4"}, "cannot hold"),
        (1, "fp16", {"source": "bf16"}, "cannot hold"),
        (1j, "fp16", {}, "real numbers"),
        ("1", "fp16", {}, "real numbers"),
        (None, "fp16", {}, "real numbers"),
        (2**64 + 1, "fp16", {}, "not exact in float64"),
        (2**1024, "fp16", {}, "not exact in float64"),
        ([-(2**53) - 1, 0.5], "int64", {}, "not exact in float64"),
        (np.uint16([0xC000]), "fp32", {"source": "fixed16.15"}, "lie in -32768..32767, not 49152"),
        (np.int8([3, -9]), "fp32", {"source": "int4"}, "lie in -8..7, not -9"),
        (1.0, "fp16", {"rounding": "stochastic"}, "needs random_bits"),
        (1.0, "fp16", {"rounding": "stochastic", "random_bits": 3}, "random_width"),
        (1.0, "fp16", {"rounding": "stochastic", "random_bits": 0.5, "random_width": 4}, "unsigned integer"),
        (1.0, "fp16", {"rounding": "stochastic", "random_bits": 16, "random_width": 4}, "must lie in"),
        (1.0, "fp16", {"rounding": "stochastic", "random_bits": -1, "random_width": 4}, "must lie in"),
        ([1.0, 2.0], "fp16", {"rounding": "stochastic", "random_bits": np.ones(3, np.uint8)}, "broadcast"),
    ],
)
def test_refusals(values, format, options, words):
    with pytest.raises(BadArgument, match=words):
        cast(values, format, **options)


def test_python_numbers_past_64_bits_are_taken_where_they_are_exact():
    assert cast([2**100 + 2**90, 0.5, -1], "bf16", "up").tolist() == [2**100 + 2**93, 0.5, -1]
    assert cast(2**200, "int8", "down", "saturate") == 127
