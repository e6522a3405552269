"""What the tests that hold operators against plain Python loops share.

Hypothesis chooses formats, shapes and attributes, and a seed from which the elements are drawn.
"""

import math

import numpy as np
import pytest
from fraction_twin import FLOATS, Fixed
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from number_arrays import array_of, assert_same, plain

from refmodel import Unpredictable, evaluate, verify

INTEGERS = ("int8", "int16", "int32")
WIDE_FLOATS = ("fp16", "bf16", "fp32")
FP8 = ("fp8e4m3", "fp8e5m2")
INTEGER = {name: Fixed(int(name[3:])) for name in ("int4", *INTEGERS, "int48")}

randoms = st.randoms(use_true_random=True)
sizes = st.integers(1, 3)
nan_modes = st.sampled_from(["PROPAGATE", "IGNORE"])


class RequireFails(Exception):
    pass


def seeded(examples):
    checks = [HealthCheck.too_slow]  # it times the machine, not the test
    return settings(derandomize=True, deadline=None, database=None, max_examples=examples, suppress_health_check=checks)


def shapes(least=0, most=4):
    return st.lists(sizes, min_size=least, max_size=most).map(tuple)


@st.composite
def broadcasting(draw, count):
    """An output shape, and input shapes that broadcast to it."""
    full = draw(shapes(most=3))
    each = [tuple(draw(st.sampled_from([size, size, 1])) for size in full) for _ in range(count)]
    return tuple(map(max, zip(*each, strict=True))), each


def require(condition):
    if not condition:
        raise RequireFails


def fitted(value, format="int32"):
    require(INTEGER[format].lowest <= value <= INTEGER[format].highest)
    return value


def clipped(value, record):
    return min(max(value, record.lowest), record.highest)


def edges(format):
    if format == "bool":
        return [False, True]
    if format in INTEGER:
        top = INTEGER[format].highest
        return [0, 1, -1, 2, -2, top - 1, top, -top, -top - (format != "int4")]
    twin = FLOATS[format]
    codes = (0, 1, twin.first_normal - 1, twin.first_normal, twin.locate(1).below, twin.top, twin.top + 1)
    return [sign * twin.value(code) for code in codes for sign in (1, -1)] + [math.nan]


def element(random, format, edge_share=0.25):
    """An edge value, or else one of any size."""
    if format == "bool" or random.random() < edge_share:
        return random.choice(edges(format))
    if format in INTEGER:
        return random.choice([1, -1]) * (random.randint(0, INTEGER[format].highest) >> random.choice([0, 0, 1, 4, 17]))
    twin = FLOATS[format]
    near_one = twin.locate(1).below + random.randint(-3 << twin.fraction_bits, 3 << twin.fraction_bits)
    return random.choice([1, -1]) * twin.value(random.choice([near_one, near_one, random.randint(0, twin.top)]))


def filled(shape, format, draw_one):
    return array_of([draw_one() for _ in range(math.prod(shape))], format).reshape(shape)


def tensor(random, shape, format):
    edge_share = random.choice([0, 0.2, 0.8])
    return filled(shape, format, lambda: element(random, format, edge_share))


def zero_point(random, format):
    return array_of([element(random, format) if format == "int8" else 0], format)


def broadcast_read(values, index):
    return values[tuple(position if size > 1 else 0 for position, size in zip(index, values.shape, strict=True))]


def larger(first, second, nan_mode="PROPAGATE"):
    if first != first or second != second:
        return math.nan if nan_mode == "PROPAGATE" else first if second != second else second
    return first if first >= second else second


def smaller(first, second, nan_mode="PROPAGATE"):
    if first != first or second != second:
        return larger(first, second, nan_mode)
    return first if first < second else second


def hold(case, shape, format, loop):
    """`loop(index, **inputs)` gives one output element from inputs of Python numbers, or fails a REQUIRE.

    Returns whether the case was predictable.
    """
    inputs = {
        name: [plain(each) for each in value] if isinstance(value, tuple) else plain(np.asarray(value))
        for name, value in case.inputs.items()
    }
    try:
        expected = [loop(index, **inputs) for index in np.ndindex(*shape)]
    except RequireFails:
        with pytest.raises(Unpredictable):
            evaluate(case)
        return False
    (output,) = evaluate(case).values()
    assert (output.shape, output.dtype) == (tuple(shape), array_of([], format).dtype)
    assert_same(output, expected, note=f"{case.op} of {case.inputs} with {case.attrs}")
    verdict = verify(case, output)
    assert verdict.ok, verdict
    return True
