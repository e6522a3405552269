"""Recordings, and rounding in fractions, for the tests of real targets' arithmetic."""

import math
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np

RECORDINGS = Path(__file__).parent / "fixtures" / "runtimes"
HALF = Fraction(1, 2)


@cache
def recording(name):
    with np.load(RECORDINGS / f"{name}.npz") as arrays:
        return dict(arrays)


def whole(value, rounding):
    floor = math.floor(value)
    if floor == value:
        return floor
    return {
        "nearest_even": round(value),
        "nearest_away": math.floor(value + HALF) if value > 0 else math.ceil(value - HALF),
        "nearest_up": math.floor(value + HALF),
        "toward_zero": math.trunc(value),
        "up": floor + 1,
        "down": floor,
        "odd": floor | 1,
    }[rounding]


def exponent_of(value):
    size = abs(Fraction(value))
    guess = size.numerator.bit_length() - size.denominator.bit_length()
    return guess - (size < Fraction(2) ** guess)


def to_float(value, fraction_bits=23, min_exponent=-126, rounding="nearest_even"):
    """Round to a float grid with no largest value."""
    if value == 0:
        return Fraction(0)
    quantum = Fraction(2) ** (max(exponent_of(value), min_exponent) - fraction_bits)
    return whole(value / quantum, rounding) * quantum


def narrowed(value, format, overflow="saturate"):
    if overflow == "wrap":
        return (value - format.min) % 2**format.bits + format.min
    return min(max(value, format.min), format.max)
