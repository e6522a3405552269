"""Format records, their names, and the meaning of every code."""

import dataclasses
import math
import pickle

import ml_dtypes
import numpy as np
import pytest
from fraction_twin import FLOATS, USER_FLOATS, Fixed
from number_arrays import assert_same, numbers

from refmodel import float_format, get_format
from refmodel.errors import BadArgument
from refmodel.numerics.encoding import decode, describe, encode, every_value, from_ordinal, is_subnormal, ordinal
from refmodel.numerics.formats import FLOAT_FORMATS, get_float_format, get_integer_format

EVERY_FLOAT = pytest.mark.parametrize("twin", [*FLOATS.values(), *USER_FLOATS], ids=lambda each: each.name)

ALIASES = {
    "bool": ["BOOL", "bool_t", "boolean", bool, np.bool_],
    "int4": ["i4_t", "int4_t", ml_dtypes.int4],
    "int8": ["INT8", " int8 ", "i8_t", "S8", "QSYMM8", "QSYMM8_PER_CHANNEL", "QASYMM8_SIGNED", "QS8", np.int8],
    "uint8": ["U8", "uint8_t", "QASYMM8", np.dtype("u1")],
    "int16": ["S16", "QSYMM16", "QS16", np.dtype(">i2")],
    "uint16": ["U16", "QASYMM16"],
    "int48": ["i48_t", "INT48"],
    "int64": ["S64", "shape_t", np.int64],
    "uint64": ["U64", "SIZET"],
    "fixed16.15": ["Q15", "FIXED16.15"],
    "int12": ["fixed12.0"],
    "fp64": ["F64", "double", "float64", "fp64_t", float],
    "fp32": ["F32", "FP32", "float32", "fp32_t", np.float32, "e8m23b127_ieee"],
    "fp16": ["F16", "half", "float16", np.dtype(">f2")],
    "bf16": ["BFLOAT16", "bf16_t", ml_dtypes.bfloat16],
    "tf32": ["TF32", "e8m10b127_ieee"],
    "fp8e4m3": ["FP8E4M3", "fp8e4m3_t", "float8_e4m3fn", ml_dtypes.float8_e4m3fn],
    "e4m3b7_ieee": ["float8_e4m3", ml_dtypes.float8_e4m3],
    "fp8e5m2": ["float8_e5m2", ml_dtypes.float8_e5m2],
    "fp8e4m3fnuz": ["float8_e4m3fnuz"],
    "fp8e5m2fnuz": ["float8_e5m2fnuz"],
    "fp6e2m3": ["float6_e2m3fn"],
    "fp6e3m2": ["float6_e3m2fn"],
    "fp4e2m1": ["float4_e2m1fn"],
    "e8m0": ["E8M0", "float8_e8m0fnu", "fp8ue8m0"],
}


def codes_to_try(twin):
    if twin.bits <= 16:
        return list(range(2**twin.bits))
    middles = (0, twin.first_normal, twin.top // 3, twin.top, 2 ** (twin.bits - 1), 2**twin.bits * 5 // 7)
    return sorted({(middle + step) % 2**twin.bits for middle in middles for step in range(-3, 4)})


def test_the_twin_knows_every_built_in_float():
    assert FLOAT_FORMATS.keys() == FLOATS.keys()


@pytest.mark.parametrize("name", ALIASES)
def test_aliases(name):
    assert {get_format(alias).name for alias in [name, *ALIASES[name]]} == {name}


@pytest.mark.parametrize(
    "name",
    [
        *("", "i8", "i4", "f4", "u1", "<f2", "float", "int", "int0", "int65", "uint65", "int-3", "fp8", "fp17"),
        *("fixed8", "fixed0.1", "fixed8.129", "e0m3b1_ieee", "e4m3b7_odd", "complex64"),
        *(None, 8, ["int8"], b"int8", str, object, np.complex64, np.dtype("V2")),
    ],
    ids=repr,
)
def test_what_is_not_a_format_is_refused(name):
    with pytest.raises(BadArgument):
        get_format(name)


def test_a_near_miss_gets_a_suggestion():
    with pytest.raises(BadArgument, match="did you mean 'fp8e4m3'"):
        get_format("fp8_e4m3")


def test_a_format_of_the_wrong_kind_is_refused():
    with pytest.raises(BadArgument, match="int8 is not a float"):
        get_float_format("int8")
    with pytest.raises(BadArgument, match="bool is not an integer"):
        get_integer_format("bool")


@pytest.mark.parametrize(
    ("fields", "options", "words"),
    [
        ((0, 3), {}, "1 to 11 exponent bits"),
        ((12, 3), {}, "1 to 11 exponent bits"),
        ((5, 53), {}, "0 to 52 fraction bits"),
        ((5, -1), {}, "0 to 52 fraction bits"),
        ((5, 0), {}, "tell NaN from infinity"),
        ((4, 3, 7, "posit"), {}, "unknown kind of special values"),
        ((4, 3, 7, "fnuz"), {"signed": False}, "sign bit and a zero"),
        ((4, 3, 7, "fnuz"), {"has_zero": False}, "sign bit and a zero"),
        ((11, 3, 1023, "fn"), {}, "float64 cannot hold"),
        ((11, 3, 1024), {}, "float64 cannot hold"),
    ],
)
def test_impossible_floats_are_refused(fields, options, words):
    with pytest.raises(BadArgument, match=words):
        float_format(*fields, **options)


def test_a_user_float_with_known_fields_takes_the_known_name():
    assert float_format(8, 7).name == "bf16"
    assert float_format(4, 3, 7, "fn").name == "fp8e4m3"
    assert float_format(6, 9).name == "e6m9b31_ieee"


@EVERY_FLOAT
def test_a_floats_limits_follow_from_its_fields(twin):
    record = get_format(twin.name)
    assert record == float_format(*dataclasses.astuple(twin)[:4], signed=twin.signed, has_zero=twin.has_zero)
    assert (record.name, record.bits) == (twin.name, twin.bits)
    assert (record.max, record.min_normal) == (twin.largest, twin.smallest_normal)
    assert record.min == (-twin.largest if twin.signed else twin.magnitude(0))
    assert record.min_positive == twin.magnitude(1 if twin.has_zero else 0)
    assert pickle.loads(pickle.dumps(record)) == record
    with pytest.raises(dataclasses.FrozenInstanceError):
        record.bias = 0


@pytest.mark.parametrize(
    ("name", "largest", "smallest"),
    [
        ("fp16", 65504, 2**-24),
        ("fp8e4m3", 448, 2**-9),
        ("fp8e5m2", 57344, 2**-16),
        ("fp8e4m3fnuz", 240, 2**-10),
        ("fp8e5m2fnuz", 57344, 2**-17),
        ("fp6e2m3", 7.5, 0.125),
        ("fp6e3m2", 28, 0.0625),
        ("fp4e2m1", 6, 0.5),
        ("e8m0", 2.0**127, 2.0**-127),
    ],
)
def test_well_known_limits(name, largest, smallest):
    assert (get_format(name).max, get_format(name).min_positive) == (largest, smallest)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *(("int1", "int8"), ("uint9", "uint16"), ("fixed17.3", "int32"), ("int48", "int64"), ("tf32", "float32")),
        *(("bf16", "bfloat16"), ("fp8e4m3", "float8_e4m3fn"), ("e4m5b7_fn", "float16"), ("e6m5b31_ieee", "float32")),
        ("e9m2b255_ieee", "float64"),
    ],
)
def test_arrays_have_their_own_type_or_the_next_wider(name, dtype):
    assert get_format(name).dtype.name == dtype


@EVERY_FLOAT
def test_every_code_decodes_to_its_value_and_encodes_back(twin):
    codes = codes_to_try(twin)
    values, expected = decode(codes, twin.name), [twin.value(code) for code in codes]
    assert_same(values, expected, codes)
    for code, back, value in zip(codes, numbers(encode(values, twin.name)), expected, strict=True):
        assert math.isnan(twin.value(back)) if math.isnan(value) else back == code
    smallest_normal = float(twin.smallest_normal)
    assert numbers(is_subnormal(values, get_format(twin.name))) == [0 < abs(x) < smallest_normal for x in expected]


@EVERY_FLOAT
def test_ordinals_follow_the_number_line(twin):
    record, known = get_format(twin.name), [twin.value(code) for code in codes_to_try(twin)]
    ascending = sorted((each for each in known if each == each), key=lambda each: (each, math.copysign(1, each)))
    places = ordinal(np.array(ascending).astype(record.dtype), record)
    assert (places[1:] > places[:-1]).all()
    assert_same(from_ordinal(places, record), ascending)


@pytest.mark.parametrize("signed", [True, False])
def test_integers_of_every_width(signed):
    for bits in range(1, 65):
        twin = Fixed(bits, signed, bits % 3)
        record, ends = get_format(twin.name), [twin.lowest, 0, twin.highest]
        assert (record.name, record.min, record.max) == (twin.name, twin.lowest, twin.highest)
        codes = [each % 2**bits for each in ends]
        assert numbers(encode(ends, record)) == codes
        assert numbers(decode(codes, record)) == ends


def test_only_short_formats_list_their_values():
    assert numbers(every_value("int2")) == [0, 1, -2, -1]
    with pytest.raises(BadArgument, match="too many codes"):
        every_value("fp32")


@pytest.mark.parametrize(
    ("value", "name", "text"),
    [
        (1.5, "fp16", "1.5 (0x3e00)"),
        (-0.0, "bf16", "-0 (0x8000)"),
        (1.0, "tf32", "1 (0x1fc00)"),
        (-448.0, "fp8e4m3", "-448 (0xfe)"),
        (-1, "int48", "-1 (0xffffffffffff)"),
        (-7, "int4", "-7 (0x9)"),
        (24, "fixed8.4", "24 = 1.5 (0x18)"),
        (True, "bool", "True"),
    ],
)
def test_a_value_is_described_in_decimal_and_hex(value, name, text):
    assert describe(value, get_format(name)) == text
