"""The accuracy requirements of TOSA 1.0.2, read one number at a time. It imports nothing from refmodel.

Each function gives a `Check`, which says whether a result is allowed and where that answer changes.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from fraction_twin import convert, floor_log2, is_negative

INFINITY, NAN = math.inf, math.nan

# The results for -infinity, +infinity, -0 and +0, where the operator has a table of them.
TABLES = {
    "ceil": (-INFINITY, INFINITY, -0.0, 0.0),
    "cos": (NAN, NAN, 1.0, 1.0),
    "exp": (0.0, INFINITY, 1.0, 1.0),
    "floor": (-INFINITY, INFINITY, -0.0, 0.0),
    "log": (NAN, INFINITY, -INFINITY, -INFINITY),
    "reciprocal": (-0.0, 0.0, -INFINITY, INFINITY),
    "rsqrt": (NAN, 0.0, -INFINITY, INFINITY),
    "sigmoid": (0.0, 1.0, 0.5, 0.5),
    "sin": (NAN, NAN, -0.0, 0.0),
    "tanh": (-1.0, 1.0, -0.0, 0.0),
}
ULP_COUNTS = {"ceil": 0.5, "floor": 0.5, "reciprocal": 1, "rsqrt": 2, "erf": 5}


class Check(NamedTuple):
    allows: Callable[[float], bool]
    ends: tuple[float, ...]


def either(*checks):
    return Check(lambda result: any(each.allows(result) for each in checks), sum((each.ends for each in checks), ()))


def can_flush(format):
    return format.bits >= 16


def last_place(format, reference):
    if not 2.0**-1022 <= abs(reference) < INFINITY:
        return 0.0
    return max(2.0 ** floor_log2(abs(Fraction(reference))), float(format.smallest_normal)) / 2**format.fraction_bits


def places_of(format, size, count, at_least=0.0, precision=1):
    """`count` last places of `size`, where a format has `precision` of its fraction bits."""
    size = max(abs(size), float(format.smallest_normal), at_least / count)
    return 2 ** (-format.fraction_bits * precision) * size * count


def exactly(format, value, any_zero=False):
    def allows(result):
        if value != value or result != result:
            return value != value and result != result
        flushed = result == 0 and can_flush(format) and abs(value) < float(format.smallest_normal)
        return (result == value or flushed) and (any_zero or is_negative(result) == is_negative(value))

    return Check(allows, (value,))


def within(format, reference, error):
    """The scalar check, with the chapter's demand that a flushed result keeps its sign."""
    if reference != reference:
        return exactly(format, NAN)
    if not math.isfinite(error):
        return Check(lambda result: True, (reference,))
    sign, largest = -1 if reference < 0 else 1, float(format.largest)
    near, far = (sign * reference + side * error for side in (-1, 1))
    near, far = (end * INFINITY if abs(end) > largest else end for end in (near, far))

    def allows(result):
        if result != result:
            return format.specials == "fn" and far == INFINITY
        flushed = can_flush(format) and result == 0 and is_negative(result) == (sign < 0)
        return near <= sign * result <= far or (flushed and near < float(format.smallest_normal))

    return Check(allows, (reference - error, reference, reference + error))


def within_ulps(format, reference, count):
    return within(format, reference, count * last_place(format, reference))


def exponential_places(format, x):
    return (3 if format.name == "fp32" else 1) + 2 * abs(x)


def function_check(name, format, x, reference):
    if name in TABLES and (x == 0 or math.isinf(x)):
        return exactly(format, TABLES[name][2 * (x == 0) + (not is_negative(x))])
    if name in ULP_COUNTS:
        return within_ulps(format, reference, ULP_COUNTS[name])
    errors = {
        "cos": lambda: places_of(format, 1 + abs(x), 1, precision=0.5),
        "exp": lambda: places_of(format, reference, exponential_places(format, x)),
        "log": lambda: places_of(format, reference, 5, 0.5),
        "sigmoid": lambda: places_of(format, reference, 2 * (1 + abs(x))),
        "sin": lambda: max(places_of(format, x, 2, precision=0.5), math.pi * format.smallest_normal),
        "tanh": lambda: places_of(format, reference, 4 * exponential_places(format, x), 0.5),
    }
    return within(format, reference, errors[name]())


def power_check(format, x, y):
    if x == 0 or y == 0:
        return exactly(format, float(y == 0), any_zero=True)
    reference, exponent = x**y, y * math.log(x)
    exponent_error = places_of(format, exponent, 5.5, abs(0.55 * y))
    own_error = places_of(format, reference, exponential_places(format, exponent + exponent_error))
    return within(format, reference, reference * math.expm1(exponent_error) + own_error)


def float_cast_check(format, x):
    if x != x:
        return exactly(format, NAN)
    size, place, largest = abs(x), last_place(format, x), float(format.largest)
    overflowed = convert(math.copysign(INFINITY, x), format)

    def allows(result):
        if size > largest:
            # The significand is rounded in a mode of the device's choice, and only then is the range looked at.
            may_stay = Fraction(size) < format.magnitude(format.top + 1) if size < INFINITY else False
            return exactly(format, overflowed).allows(result) or (may_stay and result == math.copysign(largest, x))
        flushed = result == 0 and can_flush(format) and size - place < float(format.smallest_normal)
        return is_negative(result) == is_negative(x) and (size - place <= abs(result) <= size + place / 2 or flushed)

    return Check(allows, (x - place, x - place / 2, x, x + place / 2, x + place))


def roundings(length, accumulator, output, has_bias=False):
    """The specification's ksb. One is added only where some bias is not zero."""
    return math.ceil(length / math.sqrt(2 ** (accumulator.fraction_bits - output.fraction_bits))) + has_bias


def error_unit(format, magnitude):
    return max(magnitude / 2 ** (format.fraction_bits + 1), float(format.smallest_normal))


def dot_product_check(format, reference, magnitude, steps):
    if reference != reference:
        return exactly(format, NAN)
    if magnitude != magnitude or convert(magnitude * (1 + steps / 2**format.fraction_bits), format) == INFINITY:
        return Check(lambda result: True, (reference,))
    reach = 2 * steps * error_unit(format, magnitude)
    return Check(lambda result: abs(result - reference) <= reach, (reference - reach, reference, reference + reach))
