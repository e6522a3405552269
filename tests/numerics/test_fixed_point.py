import operator
import random
from fractions import Fraction

import numpy as np
import pytest
from target_twins import narrowed, recording, whole

from refmodel import InvalidCase, Unpredictable, get_format, ops
from refmodel.errors import BadArgument
from refmodel.numerics.dialects import NotEstablished
from refmodel.numerics.fixed_point import Q7, Q15, Q31, FixedPoint, qs8, qs16
from refmodel.numerics.formats import IntegerFormat
from refmodel.numerics.rounding import DETERMINISTIC_MODES

OPERATIONS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}


@pytest.mark.parametrize(("name", "preset"), [("q7", Q7), ("q15", Q15), ("q31", Q31)])
def test_every_recorded_element_of_cmsis_dsp_is_reproduced(name, preset):
    data = recording(f"cmsisdsp_{name}")
    a, b = data["a"], data["b"]
    results = {
        "add": (preset.add(a, b), ops.fixed_add(a, b, dtype=name)),
        "mult": (preset.multiply(a, b), ops.fixed_multiply(a, b, dropped_bits=int(name == "q31"), dtype=name)),
        "from_float": (preset.from_float(data["x"]), ops.fixed_from_float(data["x"], dtype=name)),
    }
    for key, both in results.items():
        assert all(each.dtype == data[key].dtype and np.array_equal(each, data[key]) for each in both), key


def draws(count):
    source = random.Random(4)

    def format():
        width = source.choice([1, 3, 8, 16, 24, 31, 32, 33, 48, 62, 63, 64])
        return IntegerFormat(width, source.random() < 0.7, source.randint(-8, width + 8))

    def values(format):
        shortened = [source.randint(format.min, format.max) >> source.randrange(format.bits) for _ in range(12)]
        return source.sample([format.min, format.max, *shortened], 14)

    for _ in range(count):
        left, right, output = format(), format(), format()
        rounding, overflow = source.choice(DETERMINISTIC_MODES), source.choice(["wrap", "saturate"])
        yield (
            FixedPoint(left, rounding, overflow, division_rounding=rounding),
            right,
            output,
            values(left),
            values(right),
        )


def real(raw, format):
    return raw * Fraction(2) ** -get_format(format).fraction_bits


def stored(value, format, rules):
    return narrowed(whole(value * Fraction(2) ** format.fraction_bits, rules.rounding), format, rules.overflow)


@pytest.mark.parametrize("name", OPERATIONS)
def test_any_widths_and_positions_agree_with_fractions(name):
    for rules, right, output, first, second in draws(150):
        second = [value or right.max or right.min for value in second] if name == "divide" else second
        exact = map(OPERATIONS[name], (real(a, rules.format) for a in first), (real(b, right) for b in second))
        result = getattr(rules, name)(first, second, right, output)
        assert result.dtype == output.dtype
        assert result.tolist() == [stored(value, output, rules) for value in exact], (rules, right, output)


def test_shift_and_resize_agree_with_fractions():
    amounts = [-128, -65, -64, -33, -7, -2, -1, 0, 1, 2, 7, 33, 64, 127]
    for rules, _, output, values, _ in draws(100):
        format, exact = get_format(rules.format), [real(value, rules.format) for value in values]
        for chosen in (amounts, [min(amount, 2) for amount in amounts]):  # with and without Python's integers
            shifted = [
                stored(value * Fraction(2) ** by, format, rules) for value, by in zip(exact, chosen, strict=True)
            ]
            assert rules.shift(values, chosen).tolist() == shifted
        assert rules.resize(values, output).tolist() == [stored(value, output, rules) for value in exact]


def test_the_operators_take_any_formats():
    for rules, right, output, first, second in draws(25):
        dtypes = {"input1": rules.format, "input2": right.name, "output": output.name}
        arrays = np.array(first, get_format(rules.format).dtype), np.array(second, right.dtype)
        result = ops.fixed_multiply(*arrays, rounding=rules.rounding, overflow=rules.overflow, dtypes=dtypes)
        exact = [real(a, rules.format) * real(b, right) for a, b in zip(first, second, strict=True)]
        assert result.tolist() == [stored(value, output, rules) for value in exact]


def test_acl_presets():
    rules = qs8(4)
    assert rules.from_float([0.03125, -0.03125, 9.0]).tolist() == [1, -1, 127]
    assert rules.to_float([1, -128]).tolist() == [0.0625, -8]
    assert rules.multiply([1, -1, 127], [8, 8, 127]).tolist() == [1, 0, 127]
    assert rules.divide([-1, 64], [3, 8]).tolist() == [-5, -128]
    assert rules.wrapping().add(127, 1) == -128
    # The finer operand is floored first: 1 - 1/16 has two fraction bits here, and stays 1.
    assert qs16(2).subtract(4, 1, other="fixed16.4") == 4


def test_refusals():
    with pytest.raises(Unpredictable, match="zero"):
        qs8(4).divide([1, 2], [1, 0])
    with pytest.raises(NotEstablished, match="CMSIS"):
        Q15.divide(1, 2)
    with pytest.raises(InvalidCase, match="fp32"):
        ops.fixed_add(np.float32([1]), np.float32([1]))
    for call in (lambda: qs8(7), lambda: Q7.add(128, 0), lambda: Q7.add(0.5, 0), lambda: Q7.shift(1, 10**9)):
        with pytest.raises(BadArgument):
            call()


def test_a_preset_stands_for_its_format():
    assert Q15.resize(16384, Q7) == 64
    assert Q15.multiply(16384, 64, other=Q7, result=Q31) == 2**29
