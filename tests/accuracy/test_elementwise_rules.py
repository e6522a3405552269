"""The rules of elementwise operators against a scalar reading of the specification."""

import itertools
import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest
import specification_checks as specification
from fraction_twin import FLOATS, Fixed, convert
from number_arrays import array_of, numbers
from plain_loops import FP8, INTEGERS, WIDE_FLOATS, clipped, edges, element, larger, smaller
from rule_probes import hold_rule

from refmodel import Case, verify

EACH_FORMAT = pytest.mark.parametrize("format", [FLOATS[name] for name in WIDE_FLOATS], ids=WIDE_FLOATS)


def exp(x):
    return math.inf if x > 709.78 else math.exp(x)


FUNCTIONS = {
    "ceil": lambda x: float(math.ceil(x)),
    "floor": lambda x: float(math.floor(x)),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / math.sqrt(x) if x > 0 else math.nan,
    "cos": math.cos,
    "erf": math.erf,
    "exp": exp,
    "log": lambda x: math.log(x) if x > 0 else math.nan,
    "sigmoid": lambda x: 1 / (1 + exp(-x)),
    "sin": math.sin,
    "tanh": math.tanh,
}
ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


def is_subnormal(value, format):
    return 0 < abs(value) < format.smallest_normal


def ordinary(format, count, seed, extra=()):
    """Inputs of all kinds but subnormal."""
    draw = random.Random(seed)
    values = edges(format.name) + [element(draw, format.name, 0) for _ in range(count)]
    values += [convert(sign * each, format) for each in extra for sign in (1, -1)]
    return [each for each in values if not (specification.can_flush(format) and is_subnormal(each, format))]


def subnormals(format):
    return [format.value(1), -format.value(format.first_normal - 1)]


def function_check(name, format, x):
    is_special = x != x or (name != "erf" and (x == 0 or math.isinf(x)))
    reference = math.nan if is_special else FUNCTIONS[name](x)
    check = specification.function_check(name, format, x, reference)
    if name in ("ceil", "floor", "reciprocal") or math.isinf(x):
        return check
    # Libraries differ in float64's last place, so a result whose fate depends on that is not judged.
    nearby = [specification.function_check(name, format, x, reference * (1 + side * 2**-51)) for side in (-1, 1)]

    def allows(result):
        answers = {each.allows(result) for each in (check, *nearby)}
        return answers.pop() if len(answers) == 1 else None

    return check._replace(allows=allows)


def function_case(name, format, inputs):
    return Case(name, {"input" if name in ("erf", "sigmoid", "tanh") else "input1": array_of(inputs, format.name)})


def pair_case(name, format, pairs, **attrs):
    first, second = (array_of(each, format.name) for each in zip(*pairs, strict=True))
    return Case(name, {"input1": first, "input2": second}, attrs)


@EACH_FORMAT
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name, format):
    # Where exp and its relatives overflow or turn subnormal, and where other results are near zero.
    ends = [math.log(each) for each in (format.largest, format.smallest_normal, format.magnitude(1))]
    extra = [end + step for end in ends for step in (-0.05, 0, 0.05)]
    extra += [0.5, 0.99, 1.01, math.pi, math.pi / 2, 800, 1 / format.smallest_normal]
    inputs = ordinary(format, 40, name, extra)
    hold_rule(function_case(name, format, inputs), format, [function_check(name, format, x) for x in inputs])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_a_subnormal_that_may_be_flushed(name):
    format = FLOATS["fp16"]
    for x in subnormals(format):
        kept, flushed = (function_check(name, format, each) for each in (x, format.flushed(x)))

        def allows(result, kept=kept, flushed=flushed):
            return flushed.allows(result) or kept.allows(result)

        hold_rule(function_case(name, format, [x]), format, [specification.Check(allows, kept.ends + flushed.ends)])


@EACH_FORMAT
@pytest.mark.parametrize("name", ARITHMETIC)
def test_half_a_last_place(name, format):
    inputs, place = ordinary(format, 60, name), 2.0**-format.fraction_bits
    pairs = [*itertools.product(ordinary(format, 0, name), repeat=2), *itertools.pairwise(inputs)]
    top_place, tiny = specification.last_place(format, float(format.largest)), float(format.smallest_normal)
    pairs += [(1, place / 2), (1, -place / 4), (1 + place, 1.5), (tiny * 1.5, -tiny), (tiny * 1.5, tiny), (tiny, 0.75)]
    pairs += [(float(format.largest), side * top_place * share) for side in (1, -1) for share in (0.25, 0.5, 1)]
    checks = [specification.within_ulps(format, ARITHMETIC[name](float(x), y), 0.5) for x, y in pairs]
    hold_rule(pair_case(name, format, pairs), format, checks)


@EACH_FORMAT
@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_on_a_subnormal_that_may_be_flushed(name, format):
    x = subnormals(format)[1]
    for y in (float(format.smallest_normal), 1024.0, math.inf):
        checks = [specification.within_ulps(format, ARITHMETIC[name](each, y), 0.5) for each in (x, -0.0)]
        hold_rule(pair_case(name, format, [(x, y)]), format, [specification.either(*checks)])


@EACH_FORMAT
def test_pow(format):
    draw = random.Random(format.name)
    pairs = [(2 ** draw.uniform(-9, 9), draw.uniform(-14, 14)) for _ in range(80)]
    pairs += [(0.0, 2), (-0.0, 3), (7, 0.0), (1, 50), (1.01, 0.01), (0.99, -30), (2, -14), (2, -126), (2, 16), (2, 128)]
    pairs = [(convert(x, format), convert(y, format)) for x, y in pairs]
    hold_rule(pair_case("pow", format, pairs), format, [specification.power_check(format, *each) for each in pairs])


@EACH_FORMAT
@pytest.mark.parametrize("nan_mode", ["PROPAGATE", "IGNORE"])
def test_maximum_minimum_and_clamp(format, nan_mode):
    inputs = ordinary(format, 2, "")
    pairs = list(itertools.product(inputs, repeat=2))
    for name, choose in (("maximum", larger), ("minimum", smaller)):
        checks = [specification.exactly(format, choose(*each, nan_mode), any_zero=True) for each in pairs]
        hold_rule(pair_case(name, format, pairs, nan_mode=nan_mode), format, checks)
    for low in (-0.0, format.value(3)):
        case = Case(
            "clamp", {"input": array_of(inputs, format.name)}, {"min_val": low, "max_val": 6, "nan_mode": nan_mode}
        )
        results = [smaller(larger(x, low, nan_mode), 6.0, nan_mode) for x in inputs]
        hold_rule(case, format, [specification.exactly(format, each, any_zero=True) for each in results])


@EACH_FORMAT
@pytest.mark.parametrize(("name", "function"), [("abs", abs), ("negate", operator.neg), ("identity", operator.pos)])
def test_exact_functions(name, function, format):
    for inputs in (ordinary(format, 3, name), *([each] for each in subnormals(format))):
        checks = [specification.exactly(format, function(x)) for x in inputs]
        hold_rule(Case(name, {"input1": array_of(inputs, format.name)}), format, checks)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *itertools.product(WIDE_FLOATS, FP8),
        *itertools.product(FP8, WIDE_FLOATS),
        *(("fp32", "fp16"), ("fp32", "bf16"), ("fp16", "fp32"), ("bf16", "fp32")),
    ],
)
def test_casts_between_floats(source, target):
    origin, format = FLOATS[source], FLOATS[target]
    codes = (0, 1, format.first_normal - 1, format.first_normal, format.locate(2).below - 1, format.top - 1, format.top)
    spans = [(format.magnitude(code), format.magnitude(code + 1) - format.magnitude(code)) for code in codes]
    extra = [start + step * Fraction(quarter, 4) for start, step in spans for quarter in range(6)]
    tiny = [[each] for each in subnormals(origin) if specification.can_flush(origin)]
    for inputs in (ordinary(origin, 30, target, extra), *tiny):
        checks = [specification.float_cast_check(format, x) for x in inputs]
        if inputs in tiny:
            checks = [specification.either(*checks, specification.float_cast_check(format, origin.flushed(*inputs)))]
        hold_rule(Case("cast", {"input": array_of(inputs, source)}, dtypes={"output": target}), format, checks)


@EACH_FORMAT
@pytest.mark.parametrize("source", INTEGERS)
def test_casts_from_integers(source, format):
    draw, top = random.Random(source), 2 ** (format.fraction_bits + 1)
    inputs = edges(source) + [element(draw, source) for _ in range(30)]
    inputs += [each for each in (top + 1, -top - 3, 65504, 65505, 65519, 65520, 65521) if abs(each) < max(inputs)]
    checks = [specification.within_ulps(format, float(x), 0.5) for x in inputs]
    hold_rule(Case("cast", {"input": array_of(inputs, source)}, dtypes={"output": format.name}), format, checks)


@pytest.mark.parametrize(
    ("source", "target", "unsigned", "zeros", "shifts"),
    [
        ("int32", "int32", False, (0, 0), [32, 33]),
        ("int32", "int16", False, (0, 0), [44, 47]),
        ("int16", "int8", False, (0, -100), [31, 38]),
        ("int8", "int8", True, (5, 128), [30, 31]),
    ],
)
def test_inexact_rescale(source, target, unsigned, zeros, shifts):
    draw, multipliers, record = random.Random(target), [2**30, 1_518_500_250], Fixed(int(target[3:]), not unsigned)
    values = array_of([[element(draw, source) for _ in shifts] for _ in range(60)], source)
    inputs = {"input": values, "multiplier": multipliers, "shift": shifts, "input_zp": zeros[0], "output_zp": zeros[1]}
    attrs = {"rounding_mode": "INEXACT_ROUND", "per_channel": True, "output_unsigned": unsigned}
    case, ranges = Case("rescale", inputs, attrs, {"output": target}), []
    for at, value in enumerate(numbers(values)):
        scaled = Fraction((value - zeros[0]) * multipliers[at % 2], 2 ** shifts[at % 2])
        error = Fraction(1, 2) + (3 * abs(scaled) + abs(scaled + zeros[1])) / 2**24
        ends = math.ceil(scaled + zeros[1] - error), math.floor(scaled + zeros[1] + error)
        ranges.append([clipped(each, record) for each in ends])
    for side, step in itertools.product((0, 1), (-1, 0, 1)):
        results = [clipped(each[side] + step, record) for each in ranges]
        verdict = verify(case, np.array(results, record.name).view(target).reshape(values.shape))
        legal = [low <= result <= high for result, (low, high) in zip(results, ranges, strict=True)]
        assert numbers(~verdict.outputs[0].wrong) == legal


@pytest.mark.parametrize(
    ("case", "result"),
    [
        (Case("add", {"input1": np.int32([2**30]), "input2": np.int32([1])}), np.int32([2**30 + 1])),
        (Case("cast", {"input": np.float32([2.5])}, dtypes={"output": "int8"}), np.int8([2])),
        (
            Case("rescale", {"input": np.int32([5]), "multiplier": 2**30, "shift": 31}, {}, {"output": "int8"}),
            np.int8([3]),
        ),
    ],
    ids=["add", "cast", "rescale"],
)
def test_other_integer_results_are_exact_even_at_a_tie(case, result):
    assert [verify(case, result + step).ok for step in (-1, 0, 1)] == [False, True, False]
