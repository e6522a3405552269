import numpy as np
import pytest

from refmodel.errors import BadArgument
from refmodel.numerics.data_types import DATA_TYPES, Quantization, get_data_type


@pytest.mark.parametrize(
    ("name", "size", "limits", "suffix"),
    [
        ("QSYMM8", 1, (-128, 127), None),
        ("qsymm8_per_channel", 1, (-128, 127), "qp8"),
        ("QASYMM8", 1, (0, 255), "qu8"),
        ("QASYMM8_SIGNED", 1, (-128, 127), "qs8"),
        ("QSYMM16", 2, (-32768, 32767), "qs16"),
        ("QASYMM16", 2, (0, 65535), None),
        ("SIZET", 8, (0, 2**64 - 1), None),
        ("S64", 8, (-(2**63), 2**63 - 1), None),
        ("F16", 2, (-65504, 65504), "fp16"),
        ("bf16", 2, (-255 * 2.0**120, 255 * 2.0**120), "bf16"),
        (np.int32, 4, (-(2**31), 2**31 - 1), "s32"),
    ],
)
def test_sizes_ranges_and_suffixes(name, size, limits, suffix):
    record = get_data_type(name)
    assert (record.size, record.range, record.suffix) == (size, limits, suffix)


@pytest.mark.parametrize(
    ("predicate", "names"),
    [
        ("is_float", "BFLOAT16 F16 F32 F64"),
        ("is_fixed_point", "QS8 QS16"),
        ("is_symmetric", "QSYMM8 QSYMM8_PER_CHANNEL QSYMM16"),
        ("is_asymmetric", "QASYMM8 QASYMM8_SIGNED QASYMM16"),
        ("is_asymmetric_signed", "QASYMM8_SIGNED"),
        ("per_channel", "QSYMM8_PER_CHANNEL"),
        ("is_quantized", "QSYMM8 QSYMM8_PER_CHANNEL QSYMM16 QASYMM8 QASYMM8_SIGNED QASYMM16"),
    ],
)
def test_predicates(predicate, names):
    assert {name for name, each in DATA_TYPES.items() if getattr(each, predicate)} == set(names.split())


def test_promotion():
    pairs = {"U8": "U16", "S8": "S16", "U16": "U32", "S16": "S32", "U32": "U64", "QASYMM8": "QASYMM16", "QS8": "QS16"}
    assert {name: DATA_TYPES[name].promoted().name for name in pairs} == pairs
    for name in ("F16", "S64", "QSYMM16", "QASYMM8_SIGNED", "QSYMM8_PER_CHANNEL"):
        with pytest.raises(BadArgument, match=name):
            DATA_TYPES[name].promoted()


def test_which_values_a_type_holds():
    assert DATA_TYPES["U8"].holds([255, 256, -1, 1.5]).tolist() == [True, False, False, False]
    assert DATA_TYPES["S64"].holds([-(2.0**63), 2.0**63]).tolist() == [True, False]
    assert DATA_TYPES["F16"].holds([0.1, 65505, np.nan]).tolist() == [True, False, False]
    assert get_data_type("q7").holds([-1, 0.3, 1]).tolist() == [True, True, False]
    assert DATA_TYPES["QASYMM8_SIGNED"].holds([-69, -69.1, 58.5, 58.6], Quantization(0.5, 10)).tolist() == [1, 0, 1, 0]
    with pytest.raises(BadArgument, match="quantization"):
        DATA_TYPES["QASYMM8"].holds(1)


def test_per_channel_quantization_and_requantization():
    parameters, kind = Quantization([0.5, 0.25], axis=0), "QSYMM8_PER_CHANNEL"
    stored = parameters.quantize([[0.25, -0.25, 99], [0.25, -0.375, -99]], kind)
    assert stored.tolist() == [[1, -1, 127], [1, -2, -128]]
    assert parameters.dequantize(stored, kind).tolist() == [[0.5, -0.5, 63.5], [0.25, -0.5, -32]]
    moved = parameters.requantize(stored, kind, Quantization(1, 10), "QASYMM16")
    assert (moved.dtype, moved.tolist()) == (np.uint16, [[11, 9, 74], [10, 9, 0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Quantization(1, 3).quantize([1.0], "QSYMM16"), "symmetric"),
        (lambda: Quantization(1, -1).dequantize([1], "QASYMM8"), "0..255"),
        (lambda: Quantization([1, 2]), "axis"),
        (lambda: Quantization([1, 2], axis=0).quantize([1.0] * 3, "QSYMM8_PER_CHANNEL"), "1 or 3"),
        (lambda: Quantization(1, axis=2).quantize([1.0], "QSYMM8"), "no axis 2"),
        (lambda: Quantization(1).quantize([1.0], "F32"), "no quantization"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(call, message):
    with pytest.raises(BadArgument, match=message):
        call()
